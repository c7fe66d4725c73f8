"""The route by sparse factorisation, through the program, against SciPy and the dense route."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
import pytest
from conftest import Tikho
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.optimize import nnls
from scipy.sparse.linalg import splu


def save(tikho: Tikho, A: Any, **arrays: Any) -> list[Path]:
    sparse.save_npz(tikho.directory / "A.npz", sparse.csr_matrix(A))
    return [tikho.directory / "A.npz", *tikho.save(**arrays)]


def rays(m: int = 150, n: int = 90) -> tuple[Any, Any]:
    """A few scattered entries in each row, and noisy data from a smooth model."""
    rng = np.random.default_rng(0)
    A = sparse.random(m, n, 0.04, random_state=1, format="csr")
    return A, A @ np.sin(np.arange(n) / 9) + 0.1 * rng.standard_normal(m)


def series(n: int) -> tuple[Any, Any, Any]:
    t = np.linspace(0, 1, n)
    truth = np.sin(6 * t) + 0.3 * np.sin(25 * t)
    L = sparse.diags([1.0, -2, 1], [0, 1, 2], (n - 2, n), format="csr")
    return L, truth, truth + 0.3 * np.random.default_rng(0).standard_normal(n)


@pytest.mark.parametrize(
    ("penalty", "processes"), [("diff1", 1), ("identity", 2), ("diff1", 3), ("diff1", 4)]
)
def test_a_path_matches_scipy(tikho: Tikho, penalty: str, processes: int) -> None:
    """With weights, an intercept, a prior, and more targets than are solved at once."""
    A, b = rays()
    (m, n), rng = A.shape, np.random.default_rng(1)
    B, w, prior = (
        b[:, None] + rng.normal(size=(m, 18)) * np.geomspace(0.1, 3, 18),
        rng.uniform(0.5, 2, m),
        rng.normal(size=n),
    )
    w[::11] = 0
    files = save(tikho, A, B=B, w=w, prior=prior)
    options = ("--weights", files[2], "--prior", files[3], "--intercept", "--penalty", penalty)
    grid = ("--alpha", "1e-3:1e2:6", "--select", "gcv", "--uncertainty", "--method", "factor")
    run = tikho.solve(*files[:2], *options, *grid, processes=processes)
    fitted = sparse.diags(np.sqrt(w)) @ sparse.hstack([A, np.ones((m, 1))])
    L = np.diff(np.eye(n), axis=0) if penalty == "diff1" else np.eye(n)
    G, P = (fitted.T @ fitted).toarray(), np.pad(L.T @ L, (0, 1))
    chosen = run.table("targets")
    assert chosen.alpha.nunique() > 1
    for t, alpha in enumerate(chosen.alpha):
        right = fitted.T @ (np.sqrt(w) * B[:, t]) + alpha * P @ np.append(prior, 0)
        assert_allclose(run.x[:, t], splu(sparse.csc_matrix(G + alpha * P)).solve(right)[:n], atol=1e-10)
        inverse = np.linalg.inv(G + alpha * P)
        assert chosen.dof[t] == pytest.approx(np.trace(inverse @ G), rel=1e-10)
        assert_allclose(
            run.array("x_std")[:, t], chosen.noise_std[t] * np.diag(inverse)[:n] ** 0.5, rtol=1e-9
        )
        assert_allclose(run.array("resolution")[:, t], np.diag(inverse @ G)[:n], atol=1e-10)


@pytest.mark.parametrize(
    ("options", "processes"),
    [
        ("--penalty diff2 --folds 4 --intercept", 2),
        ("--folds 3 --standardize", 3),
        ("--penalty diff1 --select gcv --lower -0.5", 2),
        ("--penalty diff2 --select lcurve", 1),
        ("--penalty diff2 --select gcv --loss huber", 1),
        ("--penalty diff1 --select gcv --loss l1 --intercept", 2),
        ("--penalty diff1 --select gcv --ar1 0.4 --intercept --ensemble 20", 2),
    ],
)
def test_options_agree_with_the_dense_route(tikho: Tikho, options: str, processes: int) -> None:
    A, b = rays()
    problem = (*save(tikho, A, b=b), *options.split(), "--alpha", "1e-3:1e2:11")
    dense = tikho.solve(*problem, "--method", "svd")
    run = tikho.solve(*problem, "--method", "factor", processes=processes)
    assert run.solution["alpha"] == dense.solution["alpha"]
    assert_allclose(run.x, dense.x, atol=1e-5 if "--loss" in options else 1e-9)
    if "ensemble" in options:
        assert_allclose(run.array("ensemble_std"), dense.array("ensemble_std"), rtol=1e-8)


@pytest.mark.parametrize(("alpha", "processes"), [(1e9, 1), (1e11, 2)])
def test_auto_smooths_a_long_series(tikho: Tikho, alpha: float, processes: int) -> None:
    n = 20_000
    L, _, b = series(n)
    files = save(tikho, sparse.identity(n), b=b)
    run = tikho.solve(*files, "--penalty", "diff2", "--alpha", alpha, processes=processes)
    assert run.summary["method"] == "factor"
    factor, x = splu((sparse.identity(n) + alpha * L.T @ L).tocsc()), np.zeros(n)
    for _ in range(5):
        x += factor.solve(b - x - alpha * (L.T @ (L @ x)))
    assert_allclose(run.x, x, atol=1e-9)


@pytest.mark.parametrize(("rule", "louder"), [("auto", 1), ("gcv", 10)])
def test_auto_chooses_how_much_to_smooth(tikho: Tikho, rule: str, louder: float) -> None:
    _, truth, b = series(20_000)
    files = save(tikho, sparse.identity(b.size), b=truth + louder * (b - truth))
    run = tikho.solve(*files, "--penalty", "diff2", "--select", rule)
    assert not run.warnings
    assert np.std(run.x - truth) < 0.02 * louder  # a fifteenth of the noise


def test_a_long_series_is_smoothed_under_bounds(tikho: Tikho) -> None:
    """No iteration would converge within this limit. The optimality conditions are tested as sums, since
    the gradient itself is lost in rounding."""
    t = np.linspace(0, 1, 20_000)
    b = np.sin(6 * t) + 0.3 * np.random.default_rng(0).standard_normal(len(t))
    options = "--penalty", "diff2", "--alpha", 1e9, "--lower", 0, "--max-iter", 10
    x = tikho.solve(*save(tikho, sparse.identity(len(t)), b=b), *options).x
    assert x.min() == 0
    assert x @ (b - x) == pytest.approx(1e9 * np.sum(np.diff(x, 2) ** 2), rel=1e-4)


@pytest.mark.parametrize("processes", [1, 3])
def test_bounds_under_a_heavy_penalty_match_scipy(tikho: Tikho, processes: int) -> None:
    n, draw = 520, np.random.default_rng(1).standard_normal
    A, Z = sparse.identity(n, format="csr")[::2], draw((n // 2, 1))
    B = np.sin(np.outer(np.arange(n // 2), [0.04, 0.07])) + 2 * Z + 0.3 * draw((n // 2, 2))
    *files, covariates = save(tikho, A, B=B, Z=Z)
    options = "--penalty", "diff2", "--alpha", 1e5, "--lower", 0, "--covariates", covariates
    run = tikho.solve(*files, *options, "--method", "factor", processes=processes)
    P, L = np.eye(n // 2) - Z @ np.linalg.pinv(Z), np.sqrt(1e5) * np.diff(np.eye(n), 2, axis=0)
    for x, b in zip(run.x.T, B.T, strict=True):
        exact = nnls(np.vstack([P @ A, L]), np.r_[P @ b, np.zeros(n - 2)], maxiter=50 * n)[0]
        assert_allclose(x, exact, atol=1e-6)


def test_auto_iterates_if_the_solution_is_not_unique(tikho: Tikho) -> None:
    """The intercept and the differences both leave the mean of x free."""
    _, _, b = series(6000)
    files = save(tikho, sparse.identity(b.size), b=b)
    options = (*files, "--penalty", "diff1", "--intercept", "--alpha", 1)
    run = tikho.solve(*options)
    assert run.summary["method"] == "lsqr"
    assert abs(run.x.mean()) < 1e-6
    assert "singular" in tikho.refused("solve", *options, "--method", "factor", processes=2)


def test_large_fill_is_passed_over_or_refused(tikho: Tikho) -> None:
    A = sparse.random(6000, 4000, 0.001, random_state=np.random.default_rng(1))
    options = (*save(tikho, A, b=np.sin(np.arange(6000))), "--penalty", "diff1", "--alpha", 1)
    assert tikho.solve(*options).summary["method"] == "lsqr"
    message = tikho.refused("solve", *options, "--method", "factor", "--memory", "30M", processes=3)
    assert "for a factor" in message
    assert "sparse" in tikho.refused("solve", "--problem", "shaw", "--method", "factor")


def test_error_bars_after_an_iteration_are_exact(tikho: Tikho) -> None:
    n, alpha = 9000, 0.5
    A = sparse.diags([0.3, 1, 0.3], [-1, 0, 1], (n, n))
    options = ("--alpha", alpha, "--uncertainty", "--noise-std", 2, "--select", "reml")
    B = np.random.default_rng(0).normal(size=(n, 2))
    run = tikho.solve(*save(tikho, A, B=B), *options, processes=2)
    assert run.summary["method"] == "lsqr"
    columns = splu((A.T @ A + alpha * sparse.identity(n)).tocsc()).solve(np.eye(n, 20))
    assert_allclose(run.array("x_std")[:20, 1], 2 * np.sqrt(np.diag(columns)), rtol=1e-12)
    assert not (run.folder / "x_std_error.npy").exists()


def test_australian_error_bars_are_exact(tikho: Tikho, data: Path) -> None:
    files = [data / "inverse/australia" / name for name in ("A.npz", "b.npy", "L.npz")]
    alpha, some = 0.015**2, np.arange(0, 11916, 1000)
    run = tikho.solve(*files[:2], "--penalty", files[2], "--alpha", alpha, "--uncertainty")
    A, L = sparse.load_npz(files[0]), sparse.load_npz(files[2])
    factor = splu((A.T @ A + alpha * L.T @ L).tocsc(), "MMD_AT_PLUS_A", 0, options={"SymmetricMode": True})
    columns = factor.solve(sparse.identity(11916, format="csc")[:, some].toarray())
    assert_allclose(run.array("x_std")[some], run.solution["noise_std"] * np.diag(columns[some]) ** 0.5, 1e-8)
    assert_allclose(run.array("resolution")[some], np.diag((A.T @ (A @ columns))[some]), 1e-7)


def test_the_default_rule_looks_past_the_first_few_directions(tikho: Tikho) -> None:
    """They leave nearly all of a smooth b in the residual, where it could pass for correlated noise."""
    dense, run = (tikho.solve("--problem", "tomo", "--size", 16, "--method", m) for m in ("svd", "factor"))
    assert run.summary["rule"] == dense.summary["rule"]
    assert run.solution["error"] < 1.2 * dense.solution["error"]


@pytest.mark.parametrize(("penalty", "processes"), [("identity", 1), ("diff2", 3)])
def test_leave_one_out_is_exact(tikho: Tikho, penalty: str, processes: int) -> None:
    """It is the default rule of a regression. The second covariate fits one row by itself."""
    A, b = rays()
    rng = np.random.default_rng(2)
    w = rng.uniform(0.5, 2, b.size) * (np.arange(b.size) % 9 > 0)
    files = save(tikho, A, b=b, w=w, Z=np.c_[rng.normal(size=b.size), np.arange(b.size) == 5])
    model = ("--weights", files[2], "--intercept", "--covariates", files[3], "--penalty", penalty)
    problem = (*files[:2], *model, "--one-se", "--alpha", "1e-2:1e5:36")
    dense = tikho.solve(*problem, "--method", "svd")
    run = tikho.solve(*problem, "--method", "factor", processes=processes)
    scores = run.table("sweep").set_index("alpha").loo
    assert run.summary["rule"] == "loo"
    assert_allclose(scores, dense.table("sweep").loo, rtol=1e-8)
    assert run.solution["alpha"] == dense.solution["alpha"] > scores.idxmin()
