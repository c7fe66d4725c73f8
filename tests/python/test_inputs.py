"""Each kind of matrix gives NumPy's answer, and bad input gives an exception that names the cause."""

import os
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sparse
from conftest import ROOT, assert_close, launch, regression, ridge, script
from scipy.sparse.linalg import LinearOperator, aslinearoperator

import tikho


def unaligned(A):
    raw = np.zeros(A.nbytes + 1, np.uint8)[1:].view(A.dtype).reshape(A.shape)
    raw[:] = A
    return raw


def mapped(A):
    np.save("A.npy", A)
    return np.load("A.npy", mmap_mode="r")


def repeated_entries(A):
    rows, columns = np.nonzero(A)
    return sparse.coo_matrix(
        (np.tile(A[rows, columns] / 2, 2), (np.tile(rows, 2), np.tile(columns, 2))), A.shape
    )


def long_indices(A):
    csr = sparse.csr_matrix(A)
    csr.indices, csr.indptr = csr.indices.astype(np.int64), csr.indptr.astype(np.int64)
    return csr


def flat_only(A):
    """As users write them: these products would broadcast a column."""
    ones = np.ones(A.shape[1])
    return LinearOperator(A.shape, lambda x: A @ (ones * x), lambda y: ones * (y @ A), dtype=float)


FORMS = {
    "rows": np.ascontiguousarray,
    "columns": np.asfortranarray,
    "slice": lambda A: np.repeat(np.repeat(A, 2, 0), 3, 1)[::2, ::3],
    "reversed": lambda A: A[::-1, ::-1].copy()[::-1, ::-1],
    "unaligned": unaligned,
    "memory map": mapped,
    "lists": np.ndarray.tolist,
    "DataFrame": pd.DataFrame,
    "csr": sparse.csr_matrix,
    "csc": sparse.csc_array,
    "lil": sparse.lil_matrix,
    "sparse integers": lambda A: sparse.csr_array(A.astype(np.int8)),
    "repeated entries": repeated_entries,
    "long indices": long_indices,
    "operator": aslinearoperator,
    "flat operator": flat_only,
} | {code: lambda A, code=code: A.astype(code) for code in [*"efgbBhHiIqQO", ">f8", ">i2"]}


@pytest.mark.parametrize("method", ["svd", "lsqr"])
@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_matrix(form, method):
    random = np.random.default_rng(1)
    A, b = random.integers(0, 5, (150, 21)).astype(float), random.standard_normal((150, 2))
    result = tikho.solve(FORMS[form](A), b, alpha=3, method=method, tol=1e-11)
    assert_close(result.x, ridge(A, b, 3))
    assert_close(result.residual, b - A @ result.x)


@pytest.mark.parametrize("code", "bhiq?")
def test_negative_numbers_and_booleans_keep_their_values(code):
    random = np.random.default_rng(2)
    A, b = random.integers(-3, 3, (40, 5)).astype(code), random.standard_normal(40)
    assert_close(tikho.solve(A, b, alpha=1).x, ridge(A.astype(float), b, 1))


def test_pylops():
    pylops = pytest.importorskip("pylops")
    A = pylops.signalprocessing.Convolve1D(80, np.hanning(9), offset=4)
    D, b = pylops.FirstDerivative(80), np.sin(np.arange(80) / 7)
    result = tikho.solve(A, b, alpha=0.1, penalty=D, tol=1e-11)
    assert_close(result.x, ridge(A.todense(), b, 0.1, D.todense()))


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("code", "df")
def test_a_contiguous_matrix_is_not_copied(order, code):
    script(f"""
        import resource, numpy as np, tikho
        peak = lambda: 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        random = np.random.default_rng(0)
        tikho.solve(random.random((2000, 200)), np.ones(2000), alpha=1)
        A = random.random((100_000, 200) if "{order}" == "C" else (200, 100_000), "{code}")
        A, before = A if "{order}" == "C" else A.T, peak()
        tikho.solve(A, np.ones(len(A)), alpha=1)
        assert peak() - before < A.nbytes / 3, peak() - before
    """)


def test_an_array_larger_than_the_memory_is_streamed():
    A, b = regression(40_000, 100)
    assert A.nbytes > 30e6
    assert_close(tikho.solve(mapped(A), b, alpha=1, memory="20M").x, ridge(A, b, 1))


def test_the_result_has_the_axes_of_b():
    A, B = regression(targets=3)
    for b in B[:, 0], B[:, :1], B:
        result = tikho.solve(A, b)
        assert (A @ result.x).shape == result.residual.shape == b.shape
        assert np.shape(result.alpha) == np.shape(result.intercept) == b.shape[1:]


def test_the_inputs_are_left_as_they_were():
    A, b = regression()
    weights = np.linspace(1, 2, len(b))
    for array in A, b, weights:
        array.flags.writeable = False
    before = [array.copy() for array in (A, b, weights)]
    tikho.solve(A, b, weights=weights, intercept=True, standardize=True)
    assert all(map(np.array_equal, before, (A, b, weights)))
    assert os.listdir() == []


A, b = regression()
with_nan = np.where(np.arange(60)[:, None] * np.arange(12) == 59, np.nan, A)
broken = sparse.csr_matrix(A)
broken.indices[5] = 12


@pytest.mark.parametrize(
    ("arguments", "options", "words"),
    [
        ((A, b[1:]), {}, "<b> has 59 rows, but <A> has 60"),
        ((A, b.reshape(30, 2)), {}, "<b> has 30 rows"),
        ((A[:, 0], b), {}, "two axes"),
        ((A,), {}, "b is missing"),
        ((), {}, "nothing to solve"),
        ((A, 3), {}, "not a number"),
        ((A[:0], b[:0]), {}, "empty"),
        ((A[:, :0], b), {}, "empty"),
        ((A + 1j, b), {}, "real numbers, not complex128"),
        ((aslinearoperator(A + 1j), b), {}, "real numbers, not complex128"),
        ((A.astype(str), b), {}, "real numbers"),
        ((pd.DataFrame({"a": b, "name": "x"}), b), {}, "real numbers"),
        ((np.ma.masked_less(A, -1), b), {}, "masked"),
        ((with_nan, b), {}, "row 60, column 2"),
        ((broken, b), {}, "has the index 12"),
        ((LinearOperator(A.shape, A.dot, lambda y: 2 * y @ A), b), {}, "adjoint test"),
        ((A, b), {"alpha": -1}, "`alpha` -1: the values cannot be negative"),
        ((A, b), {"alpha": []}, "`alpha`"),
        ((A, b), {"alpha": True}, "takes a value"),
        ((A, b), {"alpha": 1, "damp": 1}, "`alpha` and `damp` cannot"),
        ((A, b), {"max_iter": 2.5}, "`max_iter` 2.5: expected a whole number"),
        ((A, b), {"intercept": "no"}, "True or False"),
        ((A, b), {"select": "best"}, "there is no rule 'best'"),
        ((A, b), {"weights": -np.ones(60)}, "negative"),
        ((A, b), {"prior": np.ones(11)}, "<prior> is 11 x 1, but A has 12 columns"),
        ((A, b), {"penalty": np.eye(11)}, "has 11 columns"),
        ((A, b), {"penalty": ("diff1", "diff2")}, "a tuple"),
        ((A, b), {"format": "csv"}, "`format` needs `out`"),
        ((A, b), {"holdout": A}, "a pair"),
        ((A, b), {"out": "a\0b"}, "null"),
        (("missing.npy", b), {}, "missing.npy"),
    ],
)
def test_bad_input_is_a_value_error(arguments, options, words):
    with pytest.raises(ValueError, match=words) as refusal:
        tikho.solve(*arguments, **options)
    assert " --" not in str(refusal.value)


def test_an_unknown_option_is_a_type_error_with_advice():
    with pytest.raises(TypeError, match="did you mean 'alpha'"):
        tikho.solve(A, b, alphas=[1, 2])


@pytest.mark.parametrize("name", ["shaw", "tomo", "blur:storage=free", "spectrum"])
def test_the_gallery_gives_the_programs_problems(name):
    problem = tikho.problem(name, 12, noise_level=0.05, seed=4)
    built_in = tikho.solve(problem=name, size=12, noise_level=0.05, seed=4, alpha=0.01)
    matrix = problem.A @ np.eye(len(problem.x_true))
    assert_close(ridge(matrix, problem.b, 0.01), built_in.x)
    assert_close(problem.A.T @ problem.b, matrix.T @ problem.b)
    assert np.prod(problem.shape) == len(problem.x_true)
    assert problem.noise_std == pytest.approx(0.05 * np.sqrt(np.mean((matrix @ problem.x_true) ** 2)))


def test_the_gallery_takes_parameters_and_refuses_unknown_ones():
    assert np.linalg.cond(tikho.problem("spectrum", (40, 10), condition=1e3).A) == pytest.approx(1e3)
    with pytest.raises(ValueError, match="colour"):
        tikho.problem("tomo", colour=1)


def test_the_tooth_is_reconstructed_from_an_operator(data):
    example = [sys.executable, ROOT / "examples/tooth.py", data / "inverse/tooth/tooth.h5"]
    printed = launch([*example, "--binning", 10, "--out", "run"])
    assert float(printed.split()[-1]) < 0.03
    assert tikho.load("run").summary["shape"] == [40, 40]


def test_text_labels_of_groups_survive_saving_and_loading():
    A, b = regression(n=2)
    sites = np.resize(["=north", "7", "south"], len(b))
    rows = (f"{u},{v},{site},{y}\n" for (u, v), site, y in zip(A, sites, b, strict=True))
    Path("t.csv").write_text("u,v,site,y\n" + "".join(rows))
    result = tikho.solve("t.csv", target="y", row_groups="site")
    result.save("run")
    for kept in result, tikho.load("run"):
        assert list(kept.groups["label"]) == ["7", "=north", "south"]
