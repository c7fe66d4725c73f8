# Defines tikho_numerics, which the library needs, and tikho_formats, which the program adds.
find_package(PkgConfig REQUIRED)
find_package(MPI REQUIRED COMPONENTS C)
pkg_check_modules(SLEPC REQUIRED IMPORTED_TARGET SLEPc PETSc)
find_library(SCALAPACK_LIBRARY NAMES scalapack scalapack-openmpi NAMES_PER_DIR REQUIRED)
find_library(LAPACK_LIBRARY NAMES openblas lapack NAMES_PER_DIR REQUIRED)

add_library(tikho_numerics INTERFACE)
target_link_libraries(tikho_numerics INTERFACE PkgConfig::SLEPC ${SCALAPACK_LIBRARY} ${LAPACK_LIBRARY} MPI::MPI_C m)

pkg_check_modules(FORMATS REQUIRED IMPORTED_TARGET zlib libzip jansson)
pkg_check_modules(HDF5 IMPORTED_TARGET hdf5)
pkg_check_modules(MATIO IMPORTED_TARGET matio)

add_library(tikho_formats INTERFACE)
target_link_libraries(tikho_formats INTERFACE PkgConfig::FORMATS)
foreach(optional HDF5 MATIO)
  if(${optional}_FOUND)
    target_link_libraries(tikho_formats INTERFACE PkgConfig::${optional})
    target_compile_definitions(tikho_formats INTERFACE TIKHO_HAVE_${optional})
  endif()
endforeach()
