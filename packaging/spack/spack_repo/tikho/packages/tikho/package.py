"""The Spack package of tikho. It builds the checkout that it lies in; see docs/install.md."""

from pathlib import Path

from spack.package import depends_on, license, variant, version
from spack_repo.builtin.build_systems.cmake import CMakePackage


class Tikho(CMakePackage):
    """Regularised least squares across MPI processes, with the parameter chosen for you."""

    git = Path(__file__).resolve().parents[6].as_uri()

    license("BSD-2-Clause")

    version("main", branch="main")

    variant("fortran", default=True, description="Build the Fortran module")
    variant("hdf5", default=True, description="Read and write HDF5 files")
    variant("matio", default=False, description="Read MATLAB files before v7.3")
    variant("netcdf", default=False, description="Read classic netCDF files")

    depends_on("c", type="build")
    depends_on("cxx", type="build")
    depends_on("fortran", type="build", when="+fortran")
    depends_on("cmake@3.25:", type="build")
    depends_on("pkgconfig", type="build")
    depends_on("fast-float", type="build")

    depends_on("mpi")
    depends_on("petsc@3.18: +mpi +double ~complex")
    depends_on("slepc@3.18:")
    depends_on("blas")
    depends_on("lapack")
    depends_on("scalapack")
    depends_on("iconv")
    depends_on("jansson")
    depends_on("libarchive")
    depends_on("libzip")
    depends_on("zlib-api")
    depends_on("hdf5", when="+hdf5")
    depends_on("matio", when="+matio")
    depends_on("netcdf-c", when="+netcdf")

    def cmake_args(self) -> "list[str]":  # quoted for the Python 3.6 that Spack still runs on
        spec = self.spec
        features = ("fortran", "hdf5", "matio", "netcdf")
        return [
            self.define("BUILD_TESTING", False),
            self.define("MPI_C_COMPILER", spec["mpi"].mpicc),
            self.define("LAPACK_LIBRARY", (spec["lapack"].libs + spec["blas"].libs).joined(";")),
            self.define("SCALAPACK_LIBRARY", spec["scalapack"].libs.joined(";")),
            *(self.define_from_variant(f"TIKHO_{name.upper()}", name) for name in features),
        ]
