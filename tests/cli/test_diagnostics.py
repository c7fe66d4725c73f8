"""What a run says about its residual and its grid."""

import numpy as np
import pytest
from conftest import Tikho
from numpy.testing import assert_allclose
from scipy.signal import lfilter

M, N = 400, 10


def regression(seed=0):
    """A, b without noise, and unit noise."""
    rng = np.random.default_rng(seed)
    A = rng.normal(size=(M, N))
    return A, A @ rng.normal(size=N), rng.normal(size=M)


@pytest.mark.parametrize(("method", "processes"), [("svd", 1), ("lsqr", 3)])
def test_error_bars_follow_a_residual_that_sigma_understates(tikho: Tikho, method, processes):
    A, clean, noise = regression()
    s = np.linspace(0.05, 0.2, M)
    b = clean + 2.4 * s * noise
    files = tikho.save(A=A, b=b, s=s)
    gram = (A.T / s**2) @ A
    covariance = np.linalg.inv(gram + 2 * np.eye(N))
    r = (b - A @ covariance @ (A.T / s**2) @ b) / s
    chi_squared = r @ r / (M - np.trace(covariance @ gram))

    options = [*files[:2], "--sigma", files[2], "--alpha", 2, "--uncertainty", "--ensemble", 5]
    free = tikho.solve(*options, "--method", method, processes=processes)
    pinned = tikho.solve(*options, "--method", method, "--noise-std", 1)
    tolerance = 1e-9 if method == "svd" else 0.03  # lsqr estimates dof, and may leave it out
    for run in (free, pinned):
        assert run.warnings == ["excess_misfit"]
        assert "chi-squared" in run.stdout
        assert_allclose(run.solution["chi_squared"], chi_squared, rtol=tolerance)
        assert_allclose(run.table("targets").chi_squared, run.solution["chi_squared"])
    assert pinned.solution["noise_std"] == 1
    for name in ("x_std", "ensemble_std"):
        assert_allclose(free.array(name), np.sqrt(chi_squared) * pinned.array(name), rtol=tolerance)


@pytest.mark.parametrize("level", [0.5, 1])
def test_a_sigma_that_suffices_is_kept(tikho: Tikho, level):
    A, clean, noise = regression()
    files = tikho.save(A=A, b=clean + 0.1 * level * noise, s=np.full(M, 0.1))
    run = tikho.solve(*files[:2], "--sigma", files[2])
    assert run.solution["noise_std"] == 1
    assert run.solution["chi_squared"] == pytest.approx(level**2, rel=0.2)
    assert not run.warnings


def test_a_residual_that_was_set_from_sigma_does_not_test_it(tikho: Tikho):
    rng = np.random.default_rng(1)
    A = rng.normal(size=(200, 150))
    files = tikho.save(A=A, b=A @ rng.normal(size=150) + rng.normal(size=200), s=np.ones(200))
    run = tikho.solve(*files[:2], "--sigma", files[2], "--select", "discrepancy")
    assert run.solution["chi_squared"] > 2
    assert run.solution["noise_std"] == 1


@pytest.mark.parametrize("processes", [1, 3])
def test_each_cause_of_a_poor_residual_is_named_alone(tikho: Tikho, processes):
    A, clean, noise = regression()
    spikes = 20.0 * (np.arange(M) % 60 == 7)
    faults = {
        "": noise,
        "residual_mean": noise + 2,
        "outliers": noise + spikes,
        "correlated_residual": lfilter([1], [1, -0.8], noise),
    }
    for code, fault in faults.items():
        run = tikho.solve(*tikho.save(A=A, b=clean + 0.1 * fault), "--select", "gcv", processes=processes)
        assert run.warnings == code.split()
        assert run.solution["chi_squared"] is None
        assert ("7 of the 400 rows" in run.stdout) == (code == "outliers")


def test_the_advised_remedies_end_the_warnings(tikho: Tikho):
    A, clean, noise = regression()
    noise[::50] += 30
    files = tikho.save(A=A, b=clean + 0.1 * noise + 1)
    assert tikho.solve(*files).warnings == ["residual_mean", "outliers"]
    assert not tikho.solve(*files, "--intercept", "--loss", "huber").warnings


@pytest.mark.parametrize("penalty", ["identity", "diff1"])
def test_points_that_were_not_needed_are_not_failures(tikho: Tikho, penalty):
    options = ["--problem", "seismic", "--size", 16, "--method", "lsqr", "--penalty", penalty]
    run = tikho.solve(*options, "--noise-level", 0.05, processes=2)
    sweep = run.table("sweep")
    unneeded = sweep.converged.isna()
    assert unneeded.any()
    assert (sweep.converged[~unneeded] == 1).all()
    assert sweep.alpha[unneeded].max() < run.solution["alpha"]

    status = 0 if penalty == "identity" else 3
    cut_short = tikho.solve(*options, "--max-iter", 2, status=status).table("sweep")
    assert (cut_short.converged == 0).any()
    assert not cut_short.converged.isna().any()


def test_a_small_resolution_is_sampled_to_a_tenth(tikho: Tikho):
    """Rays of random places and lengths cross a line of cells, and never reach its last fifth."""
    rng, m, n = np.random.default_rng(2), 400, 300
    starts, cells = rng.integers(0, 200, (m, 1)), np.arange(n)
    A = (cells >= starts) & (cells < starts + rng.integers(1, 40, (m, 1)))
    gram, D = A.T @ A.astype(float), np.diff(np.eye(n), axis=0)
    exact = np.diag(np.linalg.solve(gram + 1e4 * D.T @ D, gram))
    options = "--penalty", "diff1", "--alpha", 1e4, "--method", "lsqr", "--noise-std", 1, "--uncertainty"
    run = tikho.solve(*tikho.save(A=A, b=np.zeros(m)), *options)
    found, error, touched = run.array("resolution"), run.array("resolution_error"), A.any(axis=0)
    assert (found >= 0).all()
    assert not found[~touched].any() and not error[~touched].any()
    assert np.median(np.abs(found[touched] / exact[touched] - 1)) < 0.1
    assert (np.abs(found - exact)[touched] < 5 * error[touched]).all()
