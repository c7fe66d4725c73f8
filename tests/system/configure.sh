#!/usr/bin/env bash
# configure.sh: checks which linear algebra CMake takes on Debian, and which PETSc it refuses. It builds nothing.
set -euo pipefail
checkout=$(realpath "$(dirname "$0")/../..")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
unset PETSC_DIR SLEPC_DIR BLA_VENDOR
system=/usr/lib/$(cc -print-multiarch)

# says PATTERN CMAKE_OPTION...: what a fresh configuration prints, with its lines joined.
says() {
  cmake --fresh -S "$checkout" -B build -DBUILD_TESTING=OFF -DTIKHO_FORTRAN=OFF "${@:2}" &>log || true
  tr -s ' \n' ' ' <log | grep -qE "$1" || { cat log && return 1; }
}

echo "OpenBLAS by default, and the reference by vendor or by file"
says "Linear algebra: $system/libscalapack-openmpi.so;$system/libopenblas.so.* Generating done"
says "algebra: [^ ]*/lapack/liblapack.so;$system/blas/libblas.so .* Generating done" \
  -DBLA_VENDOR=Generic -DCMAKE_LIBRARY_PATH="$system/lapack;$system/blas"
says "algebra: [^ ]*/lapack/liblapack.so;[^ ]*blas.so.* Generating done" -DLAPACK_LIBRARY="$system/lapack/liblapack.so"

echo "Nothing, with a compiler that links it all, as Cray's does"
printf '#!/bin/sh\nexec cc "$@" -lscalapack-openmpi -lopenblas\n' >wrapper
chmod +x wrapper
says "Linear algebra: -- .* Generating done" -DCMAKE_C_COMPILER="$work/wrapper"

echo "A file that is no ScaLAPACK is refused"
says "pdgeqr2_ does not link" -DSCALAPACK_LIBRARY="$system/libz.so"

echo "A PETSc that is complex, or of single precision, is refused"
mkdir petsc
sed "s,^Cflags:,& -I$work/petsc," "$(pkg-config --path SLEPc)" >petsc/SLEPc.pc
for change in 's/#define PETSC_USE_REAL_DOUBLE.*/&\n#define PETSC_USE_COMPLEX 1/' s/USE_REAL_DOUBLE/USE_REAL_SINGLE/; do
  sed "$change" "$(pkg-config --variable=includedir PETSc)/petscconf.h" >petsc/petscconf.h
  PKG_CONFIG_PATH=$work/petsc says "needs a PETSc with real, double-precision scalars.* incomplete"
done
echo "All passed"
