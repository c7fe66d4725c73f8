# Everything that builds, tests and benchmarks tikho, without root. See docs/install.md.
name: tikho
channels:
  - conda-forge
  - nodefaults
dependencies:
  - c-compiler
  - cxx-compiler
  - fortran-compiler
  - cmake>=3.25
  - make
  - pkg-config
  - openmpi=5
  - petsc=3.26=real*
  - slepc=3.26=real*
  - scalapack
  - libblas=*=*openblas # without these two pins the solver settles on a very old OpenBLAS
  - openblas>=0.3.30
  - zlib
  - libarchive
  - libzip
  - libnetcdf
  - jansson
  - fast_float
  # Python
  - pip
  - cffi
  - mpi4py
  - petsc4py
  # Tests and benchmarks
  - cmocka
  - pytest
  - numpy
  - scipy
  - scikit-learn
  - pandas
  - h5py
  - netcdf4
  - matplotlib-base
