"""The choice of alpha under bounds, against SciPy's non-negative least squares."""

import numpy as np
import pytest
from conftest import assert_close, program
from scipy.optimize import nnls

import tikho

pytestmark = pytest.mark.filterwarnings("error::tikho.SolverWarning")


def blurred_spikes():
    p = tikho.problem("blur", size=12, truth="spiky")
    A = p.A @ np.eye(144)
    clean = A @ p.x_true
    noise = 0.05 * np.linalg.norm(clean) / 12 * np.random.default_rng(0).normal(size=(144, 6))
    return A, p.x_true, clean[:, None] + noise


def non_negative(A, b, alpha):
    return nnls(np.vstack([A, np.sqrt(alpha) * np.eye(len(A.T))]), np.r_[b, np.zeros(len(A.T))])[0]


@pytest.mark.parametrize("method", ["svd", "lsqr"])
def test_bounds_that_hold_most_unknowns_allow_a_smaller_alpha(method):
    A, x, B = blurred_spikes()
    free, bounded = tikho.solve(A, B, method=method), tikho.solve(A, B, lower=0, method=method)
    before, after = (
        np.transpose([non_negative(A, b, alpha) for b, alpha in zip(B.T, result.alpha, strict=True)])
        for result in (free, bounded)
    )
    assert_close(bounded.x, after, 1e-7)
    assert np.linalg.norm(after.T - x) < 0.7 * np.linalg.norm(before.T - x)


def test_bounds_that_hold_nothing_change_nothing():
    A, _, B = blurred_spikes()
    assert_close(tikho.solve(A, B, lower=-100).alpha, tikho.solve(A, B).alpha)


def test_processes_agree():
    A, _, B = blurred_spikes()
    np.save("A.npy", A)
    np.save("B.npy", B)
    program("solve", "A.npy", "B.npy", "--lower", 0, "--out", "run", processes=3)
    assert_close(tikho.load("run").alpha, tikho.solve(A, B, lower=0).alpha, 1e-6)


def test_another_rule_says_that_it_ignores_the_bounds():
    A, _, B = blurred_spikes()
    with pytest.warns(tikho.SolverWarning, match="chosen without them"):
        bounded = tikho.solve(A, B, lower=0, select="gcv")
    assert_close(bounded.alpha, tikho.solve(A, B, select="gcv").alpha)
