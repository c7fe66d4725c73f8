"""Huber's loss, against SciPy's minimiser of the same objective."""

import numpy as np
import pytest
from conftest import Tikho
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.special import huber

K, NOISE, ALPHA = 1.345, 0.05, 0.3


def with_outliers(m=150, n=12):
    rng = np.random.default_rng(3)
    A, x, weights = rng.normal(size=(m, n)), rng.normal(size=n), rng.uniform(0.5, 2, m)
    b = A @ x + NOISE * rng.normal(size=m) / np.sqrt(weights)
    b[::10] += 20 * rng.normal(size=m // 10)
    return A, b, x, weights


def huber_solution(A, b, weights, deviation, lower=None):
    root, k = np.sqrt(weights), K * deviation

    def objective(x):
        r = root * (A @ x - b)
        return 2 * huber(k, r).sum() + ALPHA * x @ x, 2 * A.T @ (root * r.clip(-k, k)) + 2 * ALPHA * x

    n = A.shape[1]
    tight = {"ftol": 0, "gtol": 1e-10}
    return minimize(
        objective, np.ones(n), jac=True, bounds=[(lower, None)] * n, method="L-BFGS-B", options=tight
    ).x


@pytest.mark.parametrize(
    ("method", "processes", "lower"),
    [("svd", 1, None), ("lsqr", 2, None), ("gram", 3, None), ("svd", 4, -1.9)],
)
def test_the_stated_objective_is_minimised(tikho: Tikho, method, processes, lower):
    A, b, _, weights = with_outliers()
    files = tikho.save(A=A, b=b, w=weights)
    options = [
        "--weights",
        files[2],
        "--alpha",
        ALPHA,
        "--noise-std",
        NOISE,
        "--method",
        method,
        "--tol",
        1e-9,
    ]
    bounds = [] if lower is None else ["--lower", lower]
    run = tikho.solve(*files[:2], "--loss", "huber", *options, *bounds, processes=processes)
    expected = huber_solution(A, b, weights, NOISE, lower)
    assert_allclose(run.x, expected, atol=1e-6)


def test_the_scale_is_the_median_residual(tikho: Tikho):
    A, b, _, _ = with_outliers()
    A, b = A[:-1], b[:-1]  # an odd count has one median
    run = tikho.solve(*tikho.save(A=A, b=b), "--loss", "huber", "--alpha", ALPHA, "--tol", 1e-10, processes=3)
    deviation = np.median(np.abs(b - A @ run.x)) / 0.6744897501960817
    assert_allclose(run.x, huber_solution(A, b, np.ones(len(b)), deviation), atol=1e-6)


@pytest.mark.parametrize("rule", [[], ["--intercept"], ["--folds", 4]])
def test_outliers_do_not_spoil_an_automatic_fit(tikho: Tikho, rule):
    A, b, x, _ = with_outliers()
    files = tikho.save(A=A, b=b)
    assert np.abs(tikho.solve(*files, *rule).x - x).max() > 0.3
    assert np.abs(tikho.solve(*files, *rule, "--loss", "huber", processes=2).x - x).max() < 0.03


def test_alpha_and_the_weights_do_not_chase_each_other(tikho: Tikho):
    assert tikho.solve("--problem", "shaw", "--size", 200, "--loss", "huber").solution["error"] < 0.15


def test_what_has_no_single_residual_is_refused(tikho: Tikho):
    A, b, _, _ = with_outliers()
    files = tikho.save(A=A, b=b, B=np.c_[b, b])
    assert "one target" in tikho.refused("solve", files[0], files[2], "--loss", "huber", processes=2)
    assert "a chosen point" in tikho.refused("solve", *files[:2], "--loss", "huber", "--select", "none")
    assert "squares, huber" in tikho.refused("solve", *files[:2], "--loss", "cauchy")
