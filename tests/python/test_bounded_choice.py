"""The choice of alpha under bounds, against SciPy's non-negative least squares."""

import numpy as np
import pytest
from conftest import assert_close, program
from scipy.optimize import nnls
from scipy.sparse import csr_matrix, save_npz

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


def test_the_misfit_of_too_large_an_alpha_is_not_blamed_on_the_bounds():
    places, x = np.arange(40), np.zeros(40)
    A, x[[14, 22]] = np.exp(-(((places[:, None] - places) / 8) ** 2)), 100
    B = (A @ x)[:, None] + np.random.default_rng(0).normal(size=(40, 6))
    assert np.all(tikho.solve(A, B, lower=0).alpha < tikho.solve(A, B).alpha / 10)


def test_bounds_that_hold_nothing_change_nothing():
    A, _, B = blurred_spikes()
    assert_close(tikho.solve(A, B, lower=-100).alpha, tikho.solve(A, B).alpha)


def test_bounds_that_contradict_the_data_leave_alpha_alone():
    p = tikho.problem("phillips", size=100)
    with pytest.warns(tikho.SolverWarning):
        bounded = tikho.solve(p.A, p.b, upper=0.5 * p.x_true.max())
    assert_close(bounded.alpha, tikho.solve(p.A, p.b).alpha)


@pytest.mark.parametrize("penalty", ["identity", "diff1"])
def test_the_iteration_chooses_as_the_active_set_does_on_any_processes(penalty):
    p = tikho.problem("blur", size=24, truth="spiky", noise_level=0.03)
    options = {"penalty": penalty, "shape": p.shape, "select": "decay", "method": "svd"}
    A = csr_matrix(p.A @ np.eye(576))
    free = tikho.solve(A, p.b, **options)
    exact, sampled = (tikho.solve(M, p.b, lower=0, **options) for M in (A.toarray(), A))
    assert np.isnan(sampled.dof) and not np.isnan(exact.dof)
    assert sampled.alpha < free.alpha / 3
    assert 0.3 < sampled.alpha / exact.alpha < 3.2
    save_npz("A.npz", A)
    np.save("b.npy", p.b)
    words = "--penalty", penalty, "--shape", "24x24", "--select", "decay", "--method", "svd", "--lower", 0
    program("solve", "A.npz", "b.npy", *words, "--out", "run", processes=3)
    assert_close(tikho.load("run").x, sampled.x, 1e-5)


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
