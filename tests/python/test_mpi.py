"""Under mpirun, where each process passes its own rows."""

import importlib.util
import os
import sys
from pathlib import Path

import numpy as np
import pytest
from conftest import launch, program, regression, script

needs_mpi4py = pytest.mark.skipif(not importlib.util.find_spec("mpi4py"), reason="there is no mpi4py")
needs_petsc4py = pytest.mark.skipif(not importlib.util.find_spec("petsc4py"), reason="there is no petsc4py")
each_count = pytest.mark.parametrize("processes", [1, 2, 3, 4])


def together(processes, *cases):
    """mpi4py's runner ends the job if one process fails."""
    folder = Path(__file__).parent
    paths = os.pathsep.join([str(folder), os.environ.get("PYTHONPATH", "")])
    launch(
        [sys.executable, "-m", "mpi4py", folder / "together.py", *cases],
        processes,
        env=os.environ | {"PYTHONPATH": paths},
    )


@needs_mpi4py
@each_count
def test_results(processes):
    A, B = regression(90, 14, targets=2)
    np.save("A.npy", A)
    np.save("B.npy", B)
    options = "--intercept", "--uncertainty", "--ensemble", 3, "--save-path"
    program("solve", "A.npy", "B.npy", *options, "--out", "expected", processes=processes)
    together(processes, "any_processes_may_solve", "each_kind_of_rows", "the_programs_results")


@needs_mpi4py
@each_count
def test_errors(processes):
    together(processes, "errors_reach_every_process", "exceptions_in_products_reach_every_process")


@needs_mpi4py
@needs_petsc4py
@pytest.mark.parametrize("processes", [1, 3])
def test_petsc4py(processes):
    together(processes, "petsc_matrices")


def test_without_a_communicator_each_process_solves_alone():
    source = "import tikho; print(tikho.solve([[2.0]], [6.0], alpha=0).summary['processes'])"
    assert "".join(script(source, processes=3).split()) == "111"


def test_an_mpi4py_on_another_mpi_is_refused():
    """The stand-in has MPICH's handle for its world."""
    Path("mpi4py.py").write_text(
        "class MPI:\n    COMM_WORLD = py2f = None\n    _handleof = lambda _: 0x44000000\n"
    )
    script("""
        import mpi4py, pytest, tikho
        with pytest.raises(RuntimeError, match="mpi4py was built on another MPI"):
            tikho.solve([[1.0]], [1.0], comm=mpi4py.MPI)
    """)


def test_another_mpi_that_has_displaced_ours_is_refused():
    Path("other.c").write_text("int PMPI_Init(int *count, char ***words) { return 1; }\n")
    launch([os.environ.get("CC", "cc"), "-shared", "-fPIC", "other.c", "-o", "other.so"])
    script("""
        import ctypes, pytest, tikho
        ctypes.CDLL("./other.so", ctypes.RTLD_GLOBAL)
        with pytest.raises(RuntimeError, match="was built on another MPI"):
            tikho.solve([[1.0]], [1.0])
    """)
