# The C library that the package needs at least, and the MPIs to build it for.
c_stdlib: [sysroot]
c_stdlib_version: ["2.28"]
mpi: [openmpi, mpich]
