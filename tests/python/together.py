"""Run on several processes by test_mpi.py: each function is one case, named on the command line."""

import sys
import warnings
from itertools import count
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sparse
from conftest import assert_close, regression, ridge
from mpi4py import MPI
from scipy.sparse.linalg import LinearOperator, aslinearoperator

import tikho

comm = MPI.COMM_WORLD
is_last = comm.rank == comm.size - 1
A, B = regression(90, 14, targets=2)
b = B[:, 0]

# Uneven runs of rows. Of several processes, the first has none.
bounds = [0, len(A)] if comm.size == 1 else [0, *(len(A) * np.linspace(0, 1, comm.size) ** 2).astype(int)]
own = slice(bounds[comm.rank], bounds[comm.rank + 1])


def each_kind_of_rows():
    weights, L, prior = np.linspace(1, 3, 90), np.diff(np.eye(14), axis=0), np.linspace(0, 1, 14)
    roots = np.sqrt(weights)[:, None]
    expected = prior[:, None] + ridge(roots * A, roots * (B - (A @ prior)[:, None]), 0.2, L)
    for form in np.asarray, np.asfortranarray, sparse.csr_matrix, aslinearoperator:
        for method in "svd", "lsqr":
            options = {
                "weights": weights[own],
                "penalty": form(L),
                "prior": prior,
                "method": method,
                "tol": 1e-11,
            }
            result = tikho.solve(form(A[own]), B[own], alpha=0.2, comm=comm, **options)
            assert_close(result.x, expected)
            np.testing.assert_allclose(result.residual, (B - A @ expected)[own], atol=1e-9)


def the_programs_results():
    """test_mpi.py has run the program on as many processes."""
    options = {"intercept": True, "uncertainty": True, "ensemble": 3, "save_path": True, "comm": comm}
    expected, result = tikho.load("expected"), tikho.solve(A[own], B[own], **options)
    result.save("saved")
    written = tikho.solve(A[own], B[own], out="written", **options)
    assert written.residual.shape == result.residual.shape == B[own].shape
    for actual in tikho.load("saved"), tikho.load("written"):
        for name in "x", "alpha", "intercept", "residual", "x_std", "resolution", "ensemble", "path":
            assert_close(getattr(actual, name), getattr(expected, name), 1e-9)
        assert actual.summary["processes"] == comm.size
    assert result.report() == Path("saved/report.html").read_text()


def errors_reach_every_process():
    bad = A[own].copy()
    bad[-1:, 3] = np.nan if is_last else 0
    for arguments, options, words in [
        ((bad, b[own]), {}, "row 90, column 4"),
        ((A[own], b[own].astype(complex if is_last else float)), {}, "real numbers"),
        ((A[own], b[own][is_last:]), {}, "<b> has"),
        *[
            ((A[own][:, is_last:], b[own]), {}, "was given <A> as Dense rows of shape .13,."),
            (((sparse.csr_matrix if is_last else np.asarray)(A[own]), b[own]), {}, "was given <A> as Sparse"),
            ((A[own], b[own]), {"alpha": comm.rank}, "process 1 was given `alpha`=1"),
            ((A[own], b[own]), {"prior": np.ones(14 - is_last)}, "was given <prior> as a whole"),
        ][: 4 * (comm.size > 1)],
    ]:
        with pytest.raises(ValueError, match=words):
            tikho.solve(*arguments, comm=comm, **options)


def exceptions_in_products_reach_every_process():
    class Local(Exception):
        """It cannot be pickled."""

    for error, elsewhere in (
        (KeyError, KeyError),
        (KeyboardInterrupt, KeyboardInterrupt),
        (Local, RuntimeError),
    ):
        for failing, method in (0, "svd"), (24, "svd"), (30, "lsqr"):
            calls = count()

            def multiply(x, calls=calls, failing=failing, error=error):
                if next(calls) == failing and is_last:
                    raise error("no luck")
                return A[own] @ x

            operator = LinearOperator(A[own].shape, multiply, A[own].T.dot, dtype=float)
            with pytest.raises(error if is_last else elsewhere, match="no luck"):
                tikho.solve(operator, b[own], method=method, comm=comm)


def any_processes_may_solve():
    if is_last:
        assert_close(tikho.solve(A, b, alpha=1).x, ridge(A, b, 1))
    half = comm.Split(comm.rank % 2)
    rows, alpha = slice(half.rank, None, half.size), 1 + comm.rank % 2
    result = tikho.solve(A[rows], b[rows], alpha=alpha, comm=half)
    half.Free()
    assert_close(result.x, ridge(A, b, alpha))
    assert "Result" in repr(result)
    assert (result._repr_html_() is None) == (result.summary["processes"] > 1)


def petsc_matrices():
    tikho.solve(A, b)  # tikho starts PETSc, and petsc4py must still find all processes
    from petsc4py import PETSc

    class Shell:
        def mult(self, _, x, y):
            stored.mult(x, y)

        def multTranspose(self, _, y, x):
            stored.multTranspose(y, x)

    sizes, csr = ((len(b[own]), 90), (None, 14)), sparse.csr_matrix(A[own])
    stored = PETSc.Mat().createAIJ(sizes, csr=(csr.indptr, csr.indices, csr.data))
    shell = PETSc.Mat().createPython(stored.getSizes(), Shell()).setUp()
    vector = stored.createVecLeft()
    vector.array = b[own]
    for mat in stored, stored.convert("dense", PETSc.Mat()), shell:
        assert_close(tikho.solve(mat, vector, alpha=0.1, comm=comm).x, ridge(A, b, 0.1))
    if comm.size > 1:
        with pytest.raises(ValueError, match="give its communicator"):
            tikho.solve(stored, b)


if __name__ == "__main__":
    warnings.simplefilter("ignore", tikho.SolverWarning)
    for case in sys.argv[1:]:
        globals()[case]()
