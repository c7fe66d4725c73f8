#!/usr/bin/env bash
# stacks.sh FOLDER [STACK]...: builds and tests tikho on other compilers, MPI and BLAS than the system's. It gets them
# from conda-forge with micromamba, and keeps them and the builds in FOLDER. TESTS, a pattern for ctest, names the tests.
set -euo pipefail
checkout=$(realpath "$(dirname "$0")/../..")
mkdir -p "$1"
folder=$(realpath "$1")
shift
# MPICH still spins in UCX, so tests on more processes than cores, such as `install` on two, take very long.
: "${TESTS:=\.2$|^cli\.(solve|dense|resume)$}"

# MPICH stays on this machine, and is asked to yield while it waits.
export UCX_TLS=self,sm FI_PROVIDER=tcp FI_TCP_IFACE=lo MPIR_CVAR_ENABLE_HEAVY_YIELD=1 MPIR_CVAR_POLLS_BEFORE_YIELD=1
unset PETSC_DIR SLEPC_DIR PETSC_ARCH BLA_VENDOR OMP_NUM_THREADS MKL_NUM_THREADS
libraries=(mpich 'petsc=*=real*' 'slepc=*=real*' scalapack zlib libarchive libzip jansson fast_float cmocka pkg-config)

# environment NAME PACKAGE...
environment() {
  [[ -d $folder/$1 ]] || micromamba create --yes --quiet --prefix "$folder/$1" --channel conda-forge "${@:2}"
}

# build CMAKE_OPTION...: on the libraries in $prefix.
build() {
  cmake -S "$checkout" -B "$build" -DCMAKE_PREFIX_PATH="$prefix" -DMPI_HOME="$prefix" -DBUILD_TESTING=ON \
    -DCMAKE_{C,CXX}_FLAGS_RELEASE=-O1 -DTIKHO_{FORTRAN,NETCDF,MATIO}=OFF "$@" | grep 'Linear algebra'
  cmake --build "$build" --parallel 2 &>"$build/build.log" || { tail -n 40 "$build/build.log" && return 1; }
}

has_clones() { grep -q "block_add\.$1" <(nm "$build/tikho"); }
loads() { grep -q "$1" <(ldd "$build/tikho"); }

# The oldest GCC that conda-forge has, on the C library of RHEL 8, with MPICH and with MKL and its ScaLAPACK.
stack_mkl() {
  environment gcc gcc_linux-64=7.3 gxx_linux-64=7.3
  environment mkl "${libraries[@]}" 'libblas=*=*mkl' mkl-devel sysroot_linux-64=2.28
  local tools=$folder/gcc/bin/x86_64-conda_cos6-linux-gnu sysroot=--sysroot=$prefix/x86_64-conda-linux-gnu/sysroot
  # The libraries need a newer runtime than the compiler's own, which it puts first on every run path.
  ln -sf "$prefix"/lib/{libstdc++.so.6,libgcc_s.so.1} "$folder/gcc/lib"
  local flags="$sysroot -L$prefix/lib -Wl,-rpath-link,$prefix/lib"
  export CC="$tools-gcc $flags" CXX="$tools-g++ $flags"
  build -DBLA_VENDOR=Intel10_64lp
  has_clones avx2
  loads libmkl_scalapack

  echo "MKL takes the threads that it is given, and else a process's share of the cores"
  threads() {
    env MKL_VERBOSE=1 MKL_DYNAMIC=FALSE "${@:2}" "$prefix/bin/mpiexec" -n "$1" "$build/tikho" solve \
      --problem shaw --size 100 --out "$build/run" --overwrite | grep -o 'NThr:[0-9]*' | sort -u
  }
  [[ $(threads 2) == "NThr:$((($(nproc) > 1 ? $(nproc) : 2) / 2))" && $(threads 1 MKL_NUM_THREADS=3) == NThr:3 ]]
}

# A current Clang, with MPICH and with the reference BLAS and LAPACK, which the build must find unaided.
stack_clang() {
  environment clang "${libraries[@]}" 'libblas=*=*netlib' clang clangxx
  export CC=$prefix/bin/clang CXX=$prefix/bin/clang++
  build
  has_clones arch_x86-64-v3
  loads "$prefix/lib/libblas"
  if loads openblas; then return 1; fi
}

(($#)) || set -- mkl clang
for stack; do
  echo "== $stack"
  prefix=$folder/$stack build=$folder/build-$stack
  "stack_$stack"
  ctest --test-dir "$build" --tests-regex "$TESTS" --output-on-failure --no-tests=error
done
