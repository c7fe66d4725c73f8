"""The default rule with a penalty matrix, on each route, against errors from NumPy's solutions."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import scipy.signal
from scipy import sparse

import tikho

SIDE = 20
RAYS = tikho.problem("seismic", size=SIDE)


def differences(order):
    D, identity = np.diff(np.eye(SIDE), order, axis=0), np.eye(SIDE)
    return np.vstack([np.kron(D, identity), np.kron(identity, D)])


def least_error(A, b, L, truth):
    gram, rough, right = A.T @ A, L.T @ L, A.T @ b
    errors = [np.linalg.solve(gram + alpha * rough, right) - truth for alpha in np.geomspace(1e-3, 1e4, 29)]
    return np.linalg.norm(errors, axis=1).min()


@pytest.mark.filterwarnings("ignore::tikho.SolverWarning")
@pytest.mark.parametrize("correlation", [0, 0.9])
@pytest.mark.parametrize("order", [1, 2])
def test_every_route_comes_near_the_best_alpha(order, correlation):
    A = RAYS.A.toarray()
    white = np.random.default_rng(order).standard_normal(len(A))
    noise = scipy.signal.lfilter([np.sqrt(1 - correlation**2)], [1, -correlation], white)
    b = A @ RAYS.x_true + RAYS.noise_std * noise
    best = least_error(A, b, differences(order), RAYS.x_true)
    for method in "svd", "lsqr", "factor":
        result = tikho.solve(RAYS.A, b, penalty=f"diff{order}", shape=RAYS.shape, method=method)
        assert result.summary["rule"] == "decay"
        assert correlation > 0 or result.noise_correlation == 0
        assert np.linalg.norm(result.x - RAYS.x_true) < 1.25 * best


def test_columns_that_fade_to_nothing_mislead_neither_the_solution_nor_the_choice():
    """The norms of the last columns fall below 1e-80, and so do the generalised singular values."""
    heat, L = tikho.problem("heat:kappa=0.5", size=100), np.diff(np.eye(100), 2, axis=0)
    A = heat.A @ np.eye(100)
    B = (A @ heat.x_true)[:, None] + 1e-5 * np.random.default_rng(0).standard_normal((100, 7))

    def exact(alpha):
        return np.linalg.lstsq(np.vstack([A, alpha**0.5 * L]), np.r_[B, np.zeros((98, 7))], rcond=None)[0]

    def errors(X):
        return np.linalg.norm(X - heat.x_true[:, None], axis=0)

    result = tikho.solve(A, B, penalty="diff2", method="svd")
    x = result.x[:, 0]
    assert np.linalg.norm(x - exact(result.alpha[0])[:, 0]) < 1e-6 * np.linalg.norm(x)
    ratios = errors(result.x) / np.min([errors(exact(alpha)) for alpha in np.geomspace(1e-12, 1, 25)], axis=0)
    assert np.median(ratios) < 2
    assert ratios.max() < 10


def test_a_choice_far_above_the_first_grid_is_found():
    """The best alpha is over 1e11, where the residual has long stopped changing."""
    t = np.linspace(0, 1, 20000)
    truth = np.sin(5 * t)
    b = truth + 0.3 * np.random.default_rng(0).standard_normal(t.size)
    result = tikho.solve(sparse.identity(t.size, format="csr"), b, penalty="diff2", method="factor")
    assert 5 < result.dof < 20
    assert np.linalg.norm(result.x - truth) < 0.3 * np.sqrt(20)


def test_a_grid_of_your_own_gets_mgcv_where_each_point_is_a_solve():
    options = {"penalty": "diff1", "shape": RAYS.shape, "alpha": [0.1, 1, 10], "method": "factor"}
    assert tikho.solve(RAYS.A, RAYS.b, **options).summary["rule"] == "mgcv"
    with pytest.raises(ValueError, match="this rule on this grid"):
        tikho.solve(RAYS.A, RAYS.b, select="decay", **options)


@pytest.mark.parametrize(
    "arguments", [("trial_penalty.py", "--draws", "3", "quality"), ("trial_weights.py", "--draws", "1")]
)
def test_the_short_trial(arguments):
    trial = Path(__file__).parents[2] / "bench" / arguments[0]
    command = [sys.executable, str(trial), "--short", "--seed", "1", *arguments[1:]]
    run = subprocess.run(command, capture_output=True, text=True, check=False)
    assert run.returncode == 0, run.stdout + run.stderr
