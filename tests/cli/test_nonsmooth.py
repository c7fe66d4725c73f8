"""The penalties tv and l1 in the program, against scikit-learn and a splitting method in NumPy."""

from __future__ import annotations

import numpy as np
import pytest
from sklearn.linear_model import ElasticNet

METHODS = ["interior", "pdhg"]


def total_variation(A, b, alpha, mask, spacing, lower, upper, quadratic):
    """ADMM with exact solves, on copies of x and of its differences."""
    n, number = A.shape[1], np.cumsum(mask).reshape(mask.shape) - 1
    D = np.zeros((mask.ndim, n, n))
    for cell in np.argwhere(mask):
        for axis, step in enumerate(np.eye(mask.ndim, dtype=int)):
            if cell[axis] + 1 < mask.shape[axis] and mask[tuple(cell + step)]:
                ends = [number[tuple(cell)], number[tuple(cell + step)]]
                D[axis, ends[0], ends] = np.array([-1, 1]) / spacing[axis]
    K, rho = np.vstack([*D, np.eye(n)]), 5 * alpha
    inverse = np.linalg.inv(2 * A.T @ A + 2 * alpha * quadratic + rho * K.T @ K)
    z, u = np.zeros((2, len(K)))
    for _ in range(4000):
        v = K @ (inverse @ (2 * A.T @ b + rho * K.T @ (z - u))) + u
        differences = v[:-n].reshape(-1, n)
        kept = 1 - alpha / rho / np.maximum(np.linalg.norm(differences, axis=0), alpha / rho)
        z = np.r_[(differences * kept).ravel(), np.clip(v[-n:], lower, upper)]
        u = v - z
    return z[-n:]


def assert_close(actual, expected, tolerance):
    assert np.linalg.norm(actual - expected) <= tolerance * np.linalg.norm(expected)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("processes", "ridge"), [(1, 0), (3, 0.5)])
def test_lasso_and_elastic_net(tikho, method, processes, ridge):
    random = np.random.default_rng(0)
    A = random.normal(size=(40, 60)) + 2
    B = A[:, :4] @ random.normal(size=(4, 2)) + 0.3 * random.normal(size=(40, 2)) + 5
    w, alpha = random.uniform(0.5, 2, 40), 6
    *files, weights = tikho.save(A=A, B=B, w=w)
    terms = ["--penalty", "l1", *(["--penalty", f"identity*{ridge}"] if ridge else [])]
    options = "--intercept", "--weights", weights, "--alpha", alpha, "--method", method, "--tol", 1e-9
    run = tikho.solve(*files, *terms, *options, processes=processes)
    strength = alpha / w.sum() * (0.5 + ridge**2)
    peer = ElasticNet(alpha=strength, l1_ratio=0.5 / (0.5 + ridge**2), tol=1e-14, max_iter=10**5).fit(A, B, w)
    assert_close(run.x, peer.coef_.T, 1e-7)
    assert np.array_equal(run.x == 0, peer.coef_.T == 0)
    assert_close(run.array("intercept"), peer.intercept_, 1e-7)
    x = run.x[:, 0]
    assert run.solution["solution_norm"] ** 2 == pytest.approx(abs(x).sum() + ridge**2 * x @ x)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("processes", "shape"), [(4, (3,)), (2, (6, 7)), (4, (3, 4, 3))])
def test_total_variation_with_a_mask_bounds_a_prior_and_a_matrix(tikho, method, processes, shape):
    random = np.random.default_rng(1)
    mask = (random.random(shape) < 0.85) | (len(shape) == 1)
    n, spacing, alpha = mask.sum(), (1, 2, 0.5)[: len(shape)], 3
    A, L, prior = random.normal(size=(30, n)), 0.1 * random.normal(size=(4, n)), 0.1 * random.normal(size=n)
    b = A @ (np.arange(n) > n / 2) + 0.2 * random.normal(size=30)
    files = tikho.save(A=A, b=b, L=L, prior=prior, mask=mask)
    grid = "--mask", files[4], "--spacing", ",".join(map(str, spacing))
    options = "--lower", 0, "--upper", 0.9, "--alpha", alpha, "--method", method, "--tol", 1e-7
    terms = "--penalty", "tv", "--penalty", files[2], "--prior", files[3]
    run = tikho.solve(*files[:2], *terms, *grid, *options, processes=processes)
    expected = prior + total_variation(A, b - A @ prior, alpha, mask, spacing, -prior, 0.9 - prior, L.T @ L)
    assert_close(run.x, expected, 1e-5)
    assert run.x.min() == 0
    assert_close(run.array("residual"), b - A @ run.x, 1e-12)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("problem", "size"), [("tomo:angles=8", 14), ("phillips", 40)])
def test_processes_agree_on_the_choice(tikho, method, problem, size):
    scan = "--problem", problem, "--size", size, "--lower", 0
    one, three = (tikho.solve(*scan, "--penalty", "tv", "--method", method, processes=p) for p in (1, 3))
    assert three.solution["alpha"] == pytest.approx(one.solution["alpha"], rel=1e-3)
    assert_close(three.x, one.x, 1e-3)
    assert one.solution["error"] < 1.25 * one.table("sweep")["error"].min()


def test_too_few_steps_end_with_status_3(tikho):
    run = tikho.solve(
        "--problem", "shaw", "--size", 40, "--penalty", "tv", "--alpha", 0.01, "--max-iter", 3, status=3
    )
    assert "not_converged" in run.warnings


def test_a_pinned_row_is_refused_on_every_process(tikho):
    *files, weights = tikho.save(A=np.eye(6) + 1, b=np.arange(6), w=[1e30, 1, 1, 1, 1, 1])
    assert "pinned" in tikho.refused("solve", *files, "--weights", weights, "--penalty", "l1", processes=2)
