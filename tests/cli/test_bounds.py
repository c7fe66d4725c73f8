"""Bounded problems that are ill conditioned, degenerate or badly scaled."""

from __future__ import annotations

from fractions import Fraction
from typing import TYPE_CHECKING, Any

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from numpy.typing import NDArray
from scipy.optimize import lsq_linear, nnls

if TYPE_CHECKING:
    from conftest import Tikho

Array = NDArray[np.float64]
HEAVY = 2.0**50  # the root of a weight of 1e30
MANY = 400  # copies of the targets, with which a tiny problem is solved as larger ones are


def rational(values: Any) -> Any:
    return np.frompyfunc(Fraction, 1, 1)(values)


def eliminate(K: Any, g: Any) -> Any:
    M = np.c_[K, g]
    for j in range(len(M)):
        M[j] /= M[j, j]
        others = np.arange(len(M)) != j
        M[others] -= np.outer(M[others, j], M[j])
    return M[:, -1]


def exact(S: Array, c: Array, upper: Array, guess: Array) -> Array:
    """Minimises |S x - c| over 0 <= x <= upper in rational arithmetic, by Murty's least-index rule. It ends
    where the optimality conditions hold, so the guess changes only the work."""
    K, g, top = rational(S).T @ rational(S), rational(S).T @ rational(c), rational(upper)
    side = np.where(guess <= 0, -1, np.where(guess >= upper, 1, 0))
    while True:
        x, free = np.where(side > 0, top, Fraction(0)), side == 0
        x[free] = eliminate(K[np.ix_(free, free)], (g - K @ x)[free])
        wrong = np.flatnonzero((x < 0) | (x > top) | (side * (g - K @ x) < 0))
        if not len(wrong):
            return np.asarray(x, dtype=float)
        j = wrong[0]
        side[j] = 0 if side[j] else -1 if x[j] < 0 else 1


def stacked(A: Array, b: Array, root: float, L: Array | None = None) -> tuple[Array, Array]:
    L = np.eye(A.shape[1]) if L is None else L
    return np.r_[A, root * L], np.r_[b, np.zeros(len(L))]


@pytest.mark.parametrize(("m", "n", "processes"), [(100, 50, 1), (400, 90, 3), (30, 200, 2)])
def test_sums_of_exponentials_fit_as_well_as_by_nnls(tikho: Tikho, m: int, n: int, processes: int) -> None:
    rng, tau = np.random.default_rng(1), np.geomspace(0.01, 10, n)
    A = np.exp(-np.linspace(0, 3, m)[:, None] / tau)
    B = (A @ np.exp(-5 * (np.log(tau) + 1) ** 2))[:, None] + rng.normal(size=(m, 4)) * [
        1e-2,
        1e-4,
        1e-6,
        1e-8,
    ]
    X = tikho.solve(*tikho.save(A=A, B=B), "--alpha", 0, "--lower", 0, processes=processes).x
    assert_allclose(
        np.linalg.norm(A @ X - B, axis=0), [nnls(A, b, maxiter=100 * n)[1] for b in B.T], rtol=1e-5
    )


@pytest.mark.parametrize(("m", "n"), [(60, 40), (150, 70), (20, 70)])
def test_dependent_columns_do_not_fit_their_rounding_errors(tikho: Tikho, m: int, n: int) -> None:
    """The columns span a subspace with non-negative weights alone, so the bounds cost nothing."""
    rng = np.random.default_rng(2)
    basis, B = rng.normal(size=(m, 6)), rng.normal(size=(m, 8))
    A = basis @ rng.normal(size=(6, n))
    run = tikho.solve(*tikho.save(A=A, B=B), "--alpha", 0, "--lower", 0, processes=2)
    assert_allclose(A @ run.x, basis @ np.linalg.lstsq(basis, B, rcond=None)[0], atol=1e-10)
    assert (run.table("targets").dof == 6).all()


PINS = {
    "sum": ([[1] * 12], [1]),
    "repeated": ([[1] * 12] * 14, [1] * 14),
    "contradictory": ([[1] * 12] * 2, [1, 0.75]),
    "out of reach": ([[1] * 12, [2, 2] + [1] * 10], [1, 0.5]),
    "single unknowns": (np.eye(12)[:2], [0.125, -1]),
}


@pytest.mark.parametrize("pin", PINS)
@pytest.mark.parametrize(
    ("m", "alpha", "weighted", "copies"), [(30, 0, True, MANY), (16, 0.25, False, 1), (1, 0.25, True, MANY)]
)
def test_pinned_rows(tikho: Tikho, pin: str, m: int, alpha: float, weighted: bool, copies: int) -> None:
    """Four unknowns at their upper bound make the sum 1, so some vertices are degenerate."""
    rng, (H, h), upper = np.random.default_rng(3), PINS[pin], np.full(12, 0.25)
    A, B = np.r_[rng.normal(size=(m, 12)), H], np.r_[20 * rng.normal(size=(m, 3)), np.outer(h, np.ones(3))]
    B = np.tile(B, copies)
    roots = np.r_[np.ones(m), np.full(len(h), HEAVY)]
    S, C = A * roots[:, None], B * roots[:, None]
    files = tikho.save(A=A, B=B, w=roots**2) if weighted else tikho.save(A=S, B=C)
    options = (
        "--alpha",
        alpha,
        "--lower",
        0,
        "--upper",
        0.25,
        *(("--weights", files[2]) if weighted else ()),
    )
    X = tikho.solve(*files[:2], *options, processes=1 if weighted else 3).x
    for x, c in zip(X.T[-3:], C.T[-3:], strict=True):
        assert_allclose(x, exact(*stacked(S, c, alpha**0.5), upper, x), atol=1e-10)


@pytest.mark.parametrize(
    ("m", "root", "penalty"), [(30, 0, "identity"), (30, 1, "diff1"), (3, 2.0**-10, "identity")]
)
def test_columns_of_any_size(tikho: Tikho, m: int, root: float, penalty: str) -> None:
    rng, sizes = np.random.default_rng(4), np.random.default_rng(5).permutation(np.geomspace(1e-8, 1e8, 12))
    A, B = rng.normal(size=(m, 12)) * sizes, np.tile(rng.normal(size=(m, 3)), MANY)
    L = np.diff(np.eye(12), axis=0) if penalty == "diff1" else None
    X = tikho.solve(*tikho.save(A=A, B=B), "--alpha", root**2, "--penalty", penalty, "--lower", 0).x
    for x, b in zip(X.T[-3:], B.T[-3:], strict=True):
        expected = exact(*stacked(A, b, root, L), np.full(12, 1e30), x)
        assert_allclose(x * sizes, expected * sizes, atol=1e-10)
        assert ((x == 0) == (expected == 0)).all()


def test_a_row_that_is_heavy_in_only_some_columns(tikho: Tikho) -> None:
    rng, sizes = np.random.default_rng(10), np.geomspace(1e-8, 1e8, 12)
    A = np.r_[rng.normal(size=(8, 12)) * sizes, np.full((2, 12), 2.0**30)]
    b = np.r_[rng.normal(size=8), 2.0**30, 2.0**29]
    x = tikho.solve(*tikho.save(A=A, b=b), "--alpha", 1, "--lower", 0).x
    assert_allclose(x, exact(*stacked(A, b, 1), np.full(12, 1e30), x), rtol=1e-8)


def test_an_unknown_on_a_bound_lies_exactly_on_it(tikho: Tikho) -> None:
    """A prior and standardised columns move the bounds, and rounding must not move them back elsewhere."""
    rng = np.random.default_rng(11)
    A, b, prior = tikho.save(A=rng.normal(size=(80, 40)), b=1e3 * rng.normal(size=80), p=rng.normal(size=40))
    x = tikho.solve(A, b, "--prior", prior, "--standardize", "--alpha", 1, "--lower", 0.1, "--upper", 0.3).x
    near = np.isclose(x, 0.1) | np.isclose(x, 0.3)
    assert near.sum() > 30
    assert np.isin(x[near], [0.1, 0.3]).all()


def test_a_penalty_that_outweighs_the_data(tikho: Tikho) -> None:
    rng = np.random.default_rng(6)
    A, b, L = rng.normal(size=(20, 10)), rng.normal(size=20), np.diff(np.eye(10), 2, axis=0)
    b += A @ np.linspace(-1, 2, 10)
    x = tikho.solve(*tikho.save(A=A, b=b), "--alpha", 2.0**80, "--penalty", "diff2", "--lower", 0).x
    assert_allclose(x, exact(*stacked(A, b, 2.0**40, L), np.full(10, 1e30), x), atol=1e-10)


def test_a_wide_matrix_needs_no_square_of_its_long_side(tikho: Tikho) -> None:
    """That square would take 3.2 GB. With r = b - A x, the solution is x = max(0, A^T r / alpha)."""
    rng = np.random.default_rng(7)
    A, b = rng.normal(size=(20, 20000)), rng.normal(size=20)
    run = tikho.solve(*tikho.save(A=A, b=b), "--alpha", 10, "--lower", 0, "--memory", "100M")
    assert_allclose(run.x, np.maximum(0, A.T @ (b - A @ run.x) / 10), atol=1e-13)
    squares = np.linalg.svd(A[:, run.x > 0], compute_uv=False) ** 2
    assert run.solution["dof"] == pytest.approx(np.sum(squares / (squares + 10)), rel=1e-10)


def test_streamed_rows(tikho: Tikho) -> None:
    rng = np.random.default_rng(8)
    A, b = rng.normal(size=(40000, 30)), rng.normal(size=40000)
    options = ("--alpha", 0, "--lower", -0.002, "--upper", 0.003, "--memory", "4M")
    run = tikho.solve(*tikho.save(A=A, b=b), *options, processes=2)
    assert "streamed" in run.stdout
    assert_allclose(run.x, lsq_linear(A, b, (-0.002, 0.003), method="bvls", tol=1e-14).x, atol=1e-12)


def test_a_large_problem_that_the_iteration_fails_on_falls_back(tikho: Tikho) -> None:
    rng, t = np.random.default_rng(9), np.arange(540)
    A = np.exp(-(((t[:, None] - t) / 6) ** 2)) * (abs(t[:, None] - t) < 40)
    b = A @ np.maximum(0, np.sin(t / 20)) + 1e-6 * rng.normal(size=540)
    sp.save_npz(tikho.directory / "A.npz", sp.csr_matrix(A))
    x = tikho.solve("A.npz", *tikho.save(b=b), "--alpha", 0, "--lower", 0, processes=2).x
    assert np.linalg.norm(A @ x - b) == pytest.approx(nnls(A, b, maxiter=50000)[1], rel=1e-6)
