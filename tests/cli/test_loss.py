"""The losses, against SciPy's minimisers of the same objectives."""

import numpy as np
import pytest
from conftest import Tikho
from numpy.testing import assert_allclose
from scipy.optimize import linprog, lsq_linear, minimize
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


def test_the_threshold_can_be_given(tikho: Tikho):
    A, b, _, _ = with_outliers()
    files, options = tikho.save(A=A, b=b), ["--alpha", ALPHA, "--noise-std", NOISE, "--tol", 1e-9]
    run = tikho.solve(*files, "--loss", "huber:4", *options)
    assert_allclose(run.x, huber_solution(A, b, np.ones(len(b)), NOISE * 4 / K), atol=1e-6)
    for text in ("huber:", "huber:0", "huber:-1", "huber:2x", "huber:nan", "squares:2"):
        assert "positive number" in tikho.refused("solve", *files, "--loss", text)


@pytest.mark.parametrize("method", ["svd", "lsqr"])
def test_the_objective_is_minimised_at_the_chosen_alpha(tikho: Tikho, method):
    A, b, _, _ = with_outliers()
    files, options = tikho.save(A=A, b=b), ["--loss", "huber", "--method", method, "--tol", 1e-9]
    chosen = tikho.solve(*files, *options)
    assert_allclose(chosen.x, tikho.solve(*files, *options, "--alpha", chosen.solution["alpha"]).x, atol=1e-7)
    assert chosen.solution["noise_std"] == pytest.approx(NOISE, rel=0.3)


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


@pytest.mark.parametrize(("method", "processes"), [("svd", 3), ("gram", 1), ("lsqr", 1)])
def test_l1_agrees_with_its_dual(tikho: Tikho, method, processes):
    """x = x0 + A^T u / 2 alpha, where |u| <= 1 minimises |A^T u|^2 / 4 alpha - u . (b - A x0)."""
    rng = np.random.default_rng(4)
    A, weights = rng.normal(size=(30, 40)), rng.uniform(0.5, 2, 30)
    b = 20 * rng.standard_cauchy(30)
    weights[3] = 0
    kept = np.sqrt(weights)[weights > 0, None] * np.c_[A, b - A.sum(axis=1)][weights > 0]
    G, d = kept[:, :-1], kept[:, -1]
    u = lsq_linear(G.T, 2 * ALPHA * np.linalg.pinv(G) @ d, (-1, 1), method="bvls", tol=1e-14).x
    assert 5 < np.sum(np.abs(u) < 0.999) < 25
    files = tikho.save(A=A, b=b, w=weights)
    options = ["--weights", files[2], "--prior", 1, "--alpha", ALPHA, "--method", method]
    run = tikho.solve(*files[:2], "--loss", "l1", *options, processes=processes)
    assert_allclose(run.x, 1 + G.T @ u / (2 * ALPHA), atol=1e-4)
    assert_allclose(run.array("residual"), b - A @ run.x, atol=1e-9)
    assert run.solution["solution_norm"] == pytest.approx(np.linalg.norm(run.x - 1))


@pytest.mark.parametrize("lower", [None, -1])
def test_l1_without_a_penalty_is_a_linear_programme(tikho: Tikho, lower):
    A, b, _, _ = with_outliers(m=100, n=6)
    m, n = A.shape
    expected = linprog(
        np.r_[np.zeros(n + 1), np.ones(2 * m)],
        A_eq=np.c_[A, np.ones(m), np.eye(m), -np.eye(m)],
        b_eq=b + 3,
        bounds=[(lower, None)] * n + [(None, None)] + [(0, None)] * 2 * m,
    ).x
    bounds = [] if lower is None else ["--lower", lower]
    run = tikho.solve(*tikho.save(A=A, b=b + 3), "--loss", "l1", "--alpha", 0, "--intercept", *bounds)
    assert_allclose([*run.x, run.solution["intercept"]], expected[: n + 1], atol=1e-5)


def test_l1_takes_whitened_rows(tikho: Tikho):
    A, b, _, _ = with_outliers(m=100, n=6)
    rows = np.arange(100)
    W = np.linalg.inv(np.linalg.cholesky(0.6 ** np.abs(rows[:, None] - rows)))
    options = "--loss", "l1", "--alpha", 0
    run = tikho.solve(*tikho.save(A=A, b=b), *options, "--ar1", 0.6, "--intercept")
    by_hand = tikho.solve(*tikho.save(A=W @ np.c_[A, np.ones(100)], b=W @ b), *options)
    assert_allclose([*run.x, run.solution["intercept"]], by_hand.x, atol=1e-5)
    assert_allclose(run.array("residual"), b - A @ run.x - run.solution["intercept"], atol=1e-9)


def test_l1_chooses_an_alpha_in_its_own_units(tikho: Tikho):
    """With b in other units, x follows, so alpha must go by their inverse."""
    tikho("generate", "phillips", "--size", 100, "--out", "p")
    A, b, truth = (np.load(tikho.directory / f"p/{name}.npy") for name in ("A", "b", "x_true"))
    b[::33] += 20
    runs = [tikho.solve(*tikho.save(A=A, b=unit * b), "--loss", "l1") for unit in (1, 1024)]
    alpha = runs[0].solution["alpha"]
    assert 1024 * runs[1].solution["alpha"] == pytest.approx(alpha, rel=0.01)
    assert np.linalg.norm(runs[0].x - truth) < 0.06 * np.linalg.norm(truth)
    given = tikho.solve(*tikho.save(A=A, b=b), "--loss", "l1", "--alpha", alpha)
    assert_allclose(runs[0].x, given.x, atol=1e-5)


def test_what_l1_does_not_define_is_refused(tikho: Tikho):
    files = tikho.save(A=np.eye(3), b=np.ones(3))
    for extra in (["--rank", 2], ["--uncertainty"], ["--recover", files[1]], ["--save-path"]):
        assert "l1" in tikho.refused("solve", *files, "--loss", "l1", *extra)


def test_what_has_no_single_residual_is_refused(tikho: Tikho):
    A, b, _, _ = with_outliers()
    files = tikho.save(A=A, b=b, B=np.c_[b, b])
    assert "one target" in tikho.refused("solve", files[0], files[2], "--loss", "huber", processes=2)
    assert "a chosen point" in tikho.refused("solve", *files[:2], "--loss", "huber", "--select", "none")
    assert "squares, huber" in tikho.refused("solve", *files[:2], "--loss", "cauchy")
