# The conda package of the program, the library and the Python package, for rattler-build. See docs/install.md.
context:
  version: 0.1.0

package:
  name: tikho
  version: ${{ version }}

source:
  path: ../..

build:
  string: ${{ mpi }}_h${{ hash }}_0
  script:
    - export CMAKE_BUILD_PARALLEL_LEVEL=$CPU_COUNT
    # One build serves the Python package and CMake's installation.
    - ${{ PYTHON }} -m pip install . --no-deps --no-build-isolation
      -C build-dir=conda-build -C build.targets="tikho_python;tikho_library;tikho_fortran;manual"
      -C cmake.define.TIKHO_FORTRAN=ON -C cmake.define.CMAKE_INSTALL_LIBDIR=lib -C cmake.define.BLA_VENDOR=Generic
    - cmake --install conda-build --prefix $PREFIX --component Unspecified

requirements:
  build:
    - ${{ compiler('c') }}
    - ${{ compiler('cxx') }}
    - ${{ compiler('fortran') }}
    - ${{ stdlib('c') }}
    - cmake >=3.25
    - ninja
    - pkg-config
  host:
    - ${{ mpi }}
    - petsc >=3.18 real*
    - slepc >=3.18 real*
    - scalapack
    - libblas * *netlib # the interface alone; users get whichever BLAS they choose
    - liblapack * *netlib
    - hdf5 * mpi_${{ mpi }}_*
    - libnetcdf * mpi_${{ mpi }}_*
    - zlib
    - libiconv
    - libarchive
    - libzip
    - jansson
    - fast_float
    - python >=3.11
    - pip
    - scikit-build-core >=0.10
    - cffi >=1.15
  run:
    - python
    - cffi >=1.15
    - numpy >=1.24
    - scipy >=1.10

tests:
  - package_contents:
      bin: [tikho]
      lib: [tikho]
      include: [tikho.h, tikho_plain.h, tikho.mod]
  - script:
      - export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_btl=self,sm OMPI_MCA_pml=ob1
      - export PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe UCX_TLS=self,sm
      - mpiexec -n 2 tikho solve --problem tomo --size 16 --quiet --out run
      - python -c "import tikho; assert tikho.load('run').x.size == 256"
      - python -c "import tikho; assert abs(tikho.solve([[1.0], [2.0]], [3.0, 6.0], alpha=0).x[0] - 3) < 1e-12"

about:
  summary: Regularised least squares across MPI processes, with the parameter chosen for you
  license: BSD-2-Clause
  license_file: LICENSE
