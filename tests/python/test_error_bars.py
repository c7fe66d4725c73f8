"""Error bars and ensembles under the noise and the prior that the default rule found."""

import sys

import numpy as np
import pytest
from conftest import ROOT, assert_close, launch, program, ridge
from scipy.linalg import toeplitz

import tikho

pytestmark = pytest.mark.filterwarnings("ignore::tikho.SolverWarning")


def drifting(m=300, n=300, rough=False):
    """A smooth kernel, and noise of deviation 0.02 whose neighbours have the correlation 0.9."""
    s, t = np.linspace(0, 1, m), np.linspace(0, 1, n)
    A = 0.1 / n / (0.01 + (s[:, None] - t) ** 2) ** 1.5 / 20
    random = np.random.default_rng(3)
    x = 10 * random.standard_normal(n) if rough else np.sin(np.pi * t) ** 2
    return A, A @ x + 0.02 * np.linalg.cholesky(correlations(0.9, m)) @ random.standard_normal(m)


def correlations(rho, m):
    return toeplitz(rho ** np.arange(m))


def parts_of_error(A, result, L):
    """The variance of x for noise of deviation 1, and for a prior of deviation 1; and the matrix H."""
    penalty = result.alpha * L.T @ L
    inverse = np.linalg.inv(A.T @ A + penalty)
    G, C = inverse @ A.T, correlations(result.noise_correlation, len(A))
    return np.diag(G @ C @ G.T), result.alpha * np.diag(inverse @ penalty @ inverse), A @ G


@pytest.mark.parametrize(
    ("m", "n", "penalty"), [(300, 300, "identity"), (600, 40, "diff1"), (200, 700, "identity")]
)
def test_error_bars_are_those_of_the_correlation_that_was_found(m, n, penalty):
    A, b = drifting(m, n)
    result = tikho.solve(A, b, penalty=penalty, select="decay", uncertainty=True)
    assert result.noise_correlation >= 0.8
    L = np.eye(n) if penalty == "identity" else np.diff(np.eye(n), axis=0)
    noise, prior, H = parts_of_error(A, result, L)
    C = correlations(result.noise_correlation, m)
    deviation = np.linalg.norm(result.residual) / np.sqrt(np.trace(C - H @ C))
    assert result.noise_std == pytest.approx(deviation, rel=0.05)
    variances = (result.x_std**2 - result.noise_std**2 * noise) / prior
    assert_close(variances, np.full(n, variances.mean()), 1e-6)
    edge = H - H @ H
    assert variances[0] > 0.7 * deviation**2 / result.alpha * np.trace(edge @ C) / np.trace(edge)


def test_a_rough_solution_widens_the_prior_and_a_smooth_one_does_not():
    A = drifting()[0]
    random = np.random.default_rng(0)
    smooth = A.T @ A @ random.standard_normal(300)
    for x, rough in (random.standard_normal(300), True), (smooth, False):
        result = tikho.solve(A, A @ x + 1e-3 * random.standard_normal(300), uncertainty=True)
        assert result.noise_correlation == 0
        noise, prior, _ = parts_of_error(A, result, np.eye(300))
        S = result.noise_std
        variance = result.x @ result.x / (result.dof - 2) if rough else S**2 / result.alpha
        assert_close(result.x_std, np.sqrt(S**2 * noise + variance * prior), 1e-4)


@pytest.mark.parametrize("options", [{}, {"lower": -100}, {"method": "lsqr"}])
def test_an_ensemble_draws_the_noise_that_was_found(options):
    A, b = drifting(300, 60)
    result = tikho.solve(A, b, ensemble=400, **options)
    assert result.noise_correlation >= 0.8
    assert_close(result.x, ridge(A, b, result.alpha), 1e-6)
    noise = parts_of_error(A, result, np.eye(60))[0]
    assert_close(result.ensemble_std, result.noise_std * np.sqrt(noise), 0.08)


def test_sampled_error_bars_follow_the_correlation():
    A, b = drifting(600, 40)
    exact, sampled = (tikho.solve(A, b, method=method, uncertainty=True) for method in ("svd", "lsqr"))
    assert sampled.noise_correlation >= 0.8
    assert_close(sampled.x_std, exact.x_std, 0.15)


@pytest.mark.parametrize("method", ["svd", "lsqr"])
def test_least_squares_by_choice_is_unsure_of_what_no_datum_sees(method):
    random = np.random.default_rng(1)
    A = np.c_[random.standard_normal((200, 30)), np.zeros(200)]
    b = A @ random.standard_normal(31) + 1e-3 * random.standard_normal(200)
    result = tikho.solve(A, b, method=method, uncertainty=True)
    assert result.alpha == 0
    assert result.x_std[-1] == pytest.approx(np.linalg.norm(result.x) / np.sqrt(28), rel=0.2)
    assert result.x_std[:-1].max() < 1e-3


def test_processes_agree():
    A, b = drifting(600, 40, rough=True)
    np.save("A.npy", A)
    np.save("b.npy", b)
    options = "--penalty", "diff1", "--uncertainty", "--ensemble", 4
    program("solve", "A.npy", "b.npy", *options, "--out", "run", processes=3)
    alone, shared = tikho.solve(A, b, penalty="diff1", uncertainty=True, ensemble=4), tikho.load("run")
    assert alone.noise_correlation > 0
    assert_close(shared.x_std, alone.x_std, 1e-6)
    assert_close(shared.ensemble, alone.ensemble, 1e-6)


def test_error_bars_hold_the_truth_as_often_as_they_should():
    launch([sys.executable, ROOT / "bench" / "error_bars.py", "--draws", 4, "--seed", 1])


@pytest.mark.parametrize(("seed", "level"), [(1, 1e-2), (4, 1e-3), (4, 1e-1)])
def test_a_spectrum_that_ends_in_rounding_errors_misleads_neither_rule_nor_bars(seed, level):
    """A dense covariance leaves the Laplace transform with singular values down to 1e-60 of the largest."""
    A, random = tikho.problem("i_laplace", 200).A, np.random.default_rng(seed)
    for each in 1e-3, 1e-2, 1e-1:
        X = random.standard_normal((200, 20))
        C = 0.9 ** abs(np.subtract.outer(np.arange(200), np.arange(200))) * each**2 * np.mean((A @ X) ** 2)
        B = A @ X + np.linalg.cholesky(C) @ random.standard_normal((200, 20))
        if each == level:
            break
    result = tikho.solve(A, B, covariance=C, uncertainty=True)
    assert result.converged
    assert np.mean(abs(result.x - X) < 1.96 * result.x_std) > 0.8
