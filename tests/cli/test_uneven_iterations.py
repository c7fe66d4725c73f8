"""Columns and rows of very different sizes under lsqr. The right values come from the oracle."""

import re

import numpy as np
import pytest
from cases import draw
from conftest import Tikho
from differential import try_case
from numpy.testing import assert_allclose
from oracle import exact
from scipy import sparse
from test_uneven import pinning, regression, solution

LSQR = ["--method", "lsqr"]


def assert_accurate(x, right, A):
    """In the plain norm, and with each unknown weighted by its column."""
    for scale in (1, np.linalg.norm(A, axis=0)):
        assert np.linalg.norm(scale * (x - right)) <= 1e-6 * np.linalg.norm(scale * right)


def least_memory(tikho: Tikho, *arguments: object) -> int:
    """In MiB. The need that a refusal names can grow with the budget."""
    memory = 1
    while True:
        refusal = tikho.finish("solve", *arguments, "--dry-run", "--memory", f"{memory}M").stderr
        if not (needs := re.search(r"needs about (\d+) MiB", refusal)):
            return memory
        memory = max(memory + 1, int(needs[1]))


@pytest.mark.parametrize(("m", "n", "size"), [(10, 3, 1e-16), (20, 10, 1e-5), (60, 50, 1e-8)])
@pytest.mark.parametrize("seed", range(3))
def test_few_rows_keep_a_small_column(tikho: Tikho, m, n, size, seed):
    rng, scales = np.random.default_rng(seed), np.r_[size, np.ones(n - 1)]
    A = rng.normal(size=(m, n))
    files = tikho.save(A=A * scales, b=A.sum(axis=1) + 0.01 * rng.normal(size=m))
    dense = tikho.solve(*files, "--method", "svd")
    assert_allclose(tikho.solve(*files, *LSQR).x * scales, dense.x * scales, atol=0.02)


def test_standardised_columns_that_pinned_rows_leave_out(tikho: Tikho):
    """Their coefficients are 1e-15 of the others once standardised, and as large in the user's units."""
    A, b = regression(1, m=10, n=24)
    A[np.ix_([1, 5], range(12))] = 0
    weights = pinning([1, 5], m=10)
    files = tikho.save(A=A, b=b, w=weights)
    options = ["--weights", files[2], "--intercept", "--standardize", "--alpha", 3e30]
    run = tikho.solve(*files[:2], *options, *LSQR)
    assert_accurate(run.x, solution(3e30, A, b, weights, intercept=True, standardize=True), A)


@pytest.mark.parametrize("sizes", [[1e-12], [1e-15, 1e-9], [1e12], [1e15, 1e9]])
@pytest.mark.parametrize(("pinned", "processes"), [([], 1), ([3], 2)])
def test_least_norm_beside_a_few_columns_apart(tikho: Tikho, sizes, pinned, processes):
    A, b = regression(2, m=10, n=24)
    A[:, : len(sizes)] *= sizes
    weights = pinning(pinned, m=10)
    files = tikho.save(A=A, b=b, w=weights)
    run = tikho.solve(*files[:2], "--weights", files[2], "--alpha", 0, *LSQR, processes=processes)
    assert_accurate(run.x, solution(0, A, b, weights), A)


def test_a_small_column_that_the_rank_needs_is_not_taken_for_zero(tikho: Tikho):
    A, b = regression(3, m=6, n=12)
    A[0, 2:] = 0
    A[:, :2] *= 1e-15
    run = tikho.solve(*tikho.save(A=A, b=b), "--alpha", 0, *LSQR, status=3)
    assert not run.solution["converged"]


def test_dependent_large_columns_do_not_keep_their_own_scales(tikho: Tikho):
    A, b = regression(4, m=10, n=24)
    A[:, 0] *= 2.0**40
    A[:, 1] = 4 * A[:, 0]
    run = tikho.solve(*tikho.save(A=A, b=b), "--alpha", 0, *LSQR, status=3)
    assert not run.solution["converged"]


@pytest.mark.parametrize(("penalty", "processes"), [("identity", 1), ("diff1", 3)])
def test_a_prior_that_a_large_column_would_cancel(tikho: Tikho, penalty, processes):
    A, b = regression(5)
    A[:, 2] *= 1e15
    options = ["--prior", 0.5, "--penalty", penalty, "--alpha", 2]
    run = tikho.solve(*tikho.save(A=A, b=b), *options, *LSQR, processes=processes)
    L = np.diff(np.eye(6), axis=0) if penalty == "diff1" else np.eye(6)
    right = solution(2, A, b, None, np.full(6, 0.5), L=exact(L))
    assert_accurate(run.x, right, A)
    assert_allclose(run.table("sweep")["solution_norm"], np.linalg.norm(L @ (right - 0.5)), rtol=1e-5)


def test_error_bars_beside_a_large_column_and_a_pinned_row(tikho: Tikho):
    A, b = regression(6, m=13, n=7)
    A[:, :2] = 1e14 * (1 + 0.1 * A[:, :2])
    files = tikho.save(A=A, b=b, w=pinning([4], m=13))
    options = [*files[:2], "--weights", files[2], "--alpha", 1e-12, "--uncertainty", "--noise-std", 0.1]
    run, dense = tikho.solve(*options, *LSQR), tikho.solve(*options, "--method", "svd")
    for name in ("x_std", "resolution"):
        assert_allclose(run.array(name), dense.array(name), rtol=1e-5)


def test_a_search_that_needs_equilibration_asks_for_its_memory(tikho: Tikho):
    """The memory holds one bidiagonalisation, which could not reach the other columns."""
    rng, n = np.random.default_rng(7), 60000
    even = sparse.diags(1 + rng.random(n)).tocsr()
    uneven = even @ sparse.diags(np.r_[1e15, np.ones(n - 1)])
    for name, A in {"even": even, "uneven": uneven}.items():
        sparse.save_npz(tikho.directory / f"{name}.npz", A)
    options = [*tikho.save(b=rng.normal(size=n)), "--select", "discrepancy", "--noise-std", 0.5, *LSQR]
    memory = f"{least_memory(tikho, 'even.npz', *options)}M"
    tikho("solve", "even.npz", *options, "--memory", memory)
    assert "the method lsqr needs" in tikho.refused("solve", "uneven.npz", *options, "--memory", memory)
    tikho("solve", "uneven.npz", *options)


@pytest.mark.parametrize("seed", [2070, 10227, 10673, 11021])
def test_least_norm_where_rounding_could_mislead(seed):
    """The answer must be right, or be reported as not converged."""
    case = draw(seed, {"method": "lsqr", "processes": "1", "shape": "wide", "grid": "zero"})
    assert try_case(case).result in ("right", "status 3")


def test_a_huge_alpha_leaves_the_null_space_of_the_penalty_to_the_data():
    case = draw(7083, {"method": "lsqr", "processes": "1", "shape": "wide", "grid": "alpha"})
    assert try_case(case).result in ("right", "status 3")
