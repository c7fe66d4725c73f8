"""Columns and rows of very different sizes on the dense routes, and the check that every answer passes.

The right values come from the high-precision oracle.
"""

from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse
from conftest import Tikho
from oracle import Problem, exact, precision, rounded

M, N = 30, 6


def problem_of(A, b, weights=None, prior=None, **rest):
    weights = np.ones(len(A)) if weights is None else weights
    prior = np.zeros(A.shape[1]) if prior is None else prior
    return Problem(exact(A), exact(b[:, None]), exact(weights), exact(prior), **rest)


def solution(alpha, *arrays, **rest):
    with precision():
        return rounded(problem_of(*arrays, **rest).solutions(alpha)[:, 0])


def regression(seed, m=M, n=N):
    rng = np.random.default_rng(seed)
    A = rng.normal(size=(m, n))
    return A, A @ rng.normal(size=n) + 0.3 * rng.normal(size=m)


def pinning(rows, weight=1e30, m=M):
    weights = np.ones(m)
    weights[rows] = weight
    return weights


@pytest.mark.parametrize(("scale", "processes"), [(1e15, 1), (1e-15, 3)])
@pytest.mark.parametrize("order", [1, 2])
def test_one_column_apart_under_a_general_penalty(tikho: Tikho, scale, processes, order):
    A, b = regression(1)
    A[:, 2] *= scale
    alpha = min(1, scale**2)
    options = ["--penalty", f"diff{order}", "--alpha", alpha]
    run = tikho.solve(*tikho.save(A=A, b=b), *options, processes=processes)
    right = solution(alpha, A, b, L=exact(np.diff(np.eye(N), order, axis=0)))
    np.testing.assert_allclose(run.x, right, rtol=1e-9)


def test_a_repeated_large_column_is_shared_equally(tikho: Tikho):
    A, b = regression(2)
    A[:, 0] = A[:, 1] = 1e15 * A[:, 0]
    run = tikho.solve(*tikho.save(A=A, b=b), "--alpha", 0.1, processes=2)
    np.testing.assert_allclose(run.x, solution(0.1, A, b), rtol=1e-9)


@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize(("rows", "processes"), [([4], 1), ([4, 17, 29], 4), (list(range(0, M, 2)), 2)])
def test_pinned_rows_and_their_leave_one_out(tikho: Tikho, rows, processes, intercept):
    A, b = regression(3, n=18 if len(rows) > 3 else N)
    weights = pinning(rows)
    files = tikho.save(A=A, b=b, w=weights)
    options = ["--weights", files[2], "--alpha", "0.001,10", "--select", "loo", *["--intercept"] * intercept]
    run = tikho.solve(*files[:2], *options, processes=processes)
    with precision():
        problem = problem_of(A, b, weights, intercept=intercept)
        X = problem.solutions(run.solution["alpha"])
        scores = [rounded(problem.leave_one_out(alpha))[0] for alpha in (0.001, 10)]
        residual = rounded(problem.weights @ problem.residuals(X) ** 2)[0] ** 0.5
    np.testing.assert_allclose(run.x, rounded(X)[:, 0], rtol=1e-9)
    np.testing.assert_allclose(run.table("sweep")["loo"], scores, rtol=1e-8)
    assert run.solution["residual_norm"] == pytest.approx(residual, rel=1e-9)


@pytest.mark.parametrize("second_datum", [0, 1])
def test_a_constraint_that_is_pinned_twice(tikho: Tikho, second_datum):
    A, b = regression(4)
    A[7], b[7] = A[3], b[3] + second_datum
    weights = pinning([3, 7])
    files = tikho.save(A=A, b=b, w=weights)
    run = tikho.solve(*files[:2], "--weights", files[2], "--alpha", 0.5, "--intercept", processes=3)
    np.testing.assert_allclose(run.x, solution(0.5, A, b, weights, intercept=True), rtol=1e-9)


def test_a_multiplied_constraint_leaves_the_intercept_to_the_other_rows(tikho: Tikho):
    A, b = regression(5)
    A[0], b[0] = 1e15, 1e15
    run = tikho.solve(*tikho.save(A=A, b=b), "--alpha", 0.5, "--intercept", processes=2)
    with precision():
        problem = problem_of(A, b, intercept=True)
        X = problem.solutions(0.5)
        intercept = rounded(problem.intercepts(X))[0]
    np.testing.assert_allclose(run.x, rounded(X)[:, 0], rtol=1e-9)
    assert run.solution["intercept"] == pytest.approx(intercept, rel=1e-9)


@pytest.mark.parametrize("bounds", [[], ["--lower", -1e6]])
def test_a_prior_that_a_large_column_would_cancel(tikho: Tikho, bounds):
    A, b = regression(6)
    A[:, 1] *= 1e15
    run = tikho.solve(*tikho.save(A=A, b=b), "--alpha", 2, "--prior", 0.5, *bounds)
    right = solution(2, A, b, None, np.full(N, 0.5))
    np.testing.assert_allclose(run.x, right, rtol=1e-9)
    assert run.solution["solution_norm"] == pytest.approx(np.linalg.norm(right - 0.5))


def test_a_huge_datum_on_an_empty_row_changes_nothing(tikho: Tikho):
    A, b = regression(7, m=8, n=12)
    A[0], b[0] = 0, 1e15
    run = tikho.solve(*tikho.save(A=A, b=b), "--alpha", 0.1, "--method", "svd")
    np.testing.assert_allclose(run.x, solution(0.1, A[1:], b[1:]), rtol=1e-9)


def test_saved_vectors_are_orthonormal_and_serve_again(tikho: Tikho):
    rng = np.random.default_rng(8)
    files = tikho.save(A=np.vander(np.linspace(0, 100, 60), 20), b=rng.normal(size=60))
    tikho.solve(*files, "--alpha", 1e-3, "--save-svd", "graded", processes=2)
    A, b = regression(8)
    weights = pinning([5, 9], 1e20)
    files = tikho.save(A=A, b=b, w=weights)
    options = [*files[:2], "--weights", files[2], "--intercept", "--alpha", 1]
    tikho.solve(*options, "--save-svd", "stiff", processes=3)
    for folder in ("graded", "stiff"):
        for name in "UV":
            Q = np.load(tikho.directory / folder / f"{name}.npy")
            np.testing.assert_allclose(Q.T @ Q, np.eye(Q.shape[1]), atol=1e-13)
    U = np.load(tikho.directory / "stiff" / "U.npy")
    np.testing.assert_allclose(np.sqrt(weights / weights.sum()) @ U, 0, atol=1e-13)
    again = tikho.solve(*options, "--use-svd", "stiff")
    np.testing.assert_allclose(again.x, solution(1, A, b, weights, intercept=True), rtol=1e-6)


@pytest.mark.parametrize("method", ["svd", "lsqr"])
@pytest.mark.parametrize("standardize", [[], ["--standardize"]])
def test_an_unknown_that_only_the_prior_sets_has_its_error_bar(tikho: Tikho, method, standardize):
    A, b = regression(9)
    A[:, 2] = 4
    options = ["--intercept", "--alpha", 0.01, "--noise-std", 1, "--uncertainty", "--method", method]
    run = tikho.solve(*tikho.save(A=A, b=b), *options, *standardize)
    assert run.array("x_std")[2] == pytest.approx(10)


def test_error_bars_of_a_large_column_in_a_wide_problem(tikho: Tikho):
    A, b = regression(10, m=5, n=9)
    A[:, 3] *= 1e15
    run = tikho.solve(*tikho.save(A=A, b=b), "--alpha", 1, "--noise-std", 1, "--uncertainty", processes=2)
    with precision():
        variances = rounded(problem_of(A, b).posterior(1)[0])
    np.testing.assert_allclose(run.array("x_std"), np.sqrt(variances), rtol=1e-8)


def test_the_check_sends_a_large_problem_with_light_rows_back(tikho: Tikho):
    """Most rows are heavy, so nothing but the check can tell that the light ones are needed."""
    rng = np.random.default_rng(11)
    heavy, light = rng.normal(size=(400, 520)), rng.normal(size=(250, 520))
    heavy_b, light_b = rng.normal(size=400), rng.normal(size=250)
    files = tikho.save(A=np.r_[heavy, 1e-15 * light], b=np.r_[heavy_b, 1e-15 * light_b])
    run = tikho.solve(*files, "--alpha", 0, processes=2)
    particular, free = np.linalg.pinv(heavy) @ heavy_b, np.linalg.svd(heavy)[2][400:].T
    right = particular + free @ np.linalg.lstsq(light @ free, light_b - light @ particular, rcond=None)[0]
    assert "done again with pivoting" in run.summary["reason"]
    np.testing.assert_allclose(run.x, right, atol=1e-10)


def test_what_fails_the_check_ends_with_status_3(tikho: Tikho):
    """The memory holds an ordinary reduction, and not the pivoted one that the pinned row needs."""
    A, b = regression(12, m=20000, n=20)
    files = tikho.save(A=A, b=b, w=pinning([5], m=20000))
    options = [*files[:2], "--weights", files[2], "--alpha", 1, "--memory", "16M"]
    failed = tikho.solve(*options, "--method", "svd", status=3)
    assert "failed_check" in failed.warnings
    assert not failed.solution["converged"]
    options[5] = "1,2"
    path = tikho.solve(*options, "--method", "svd", "--select", "none", "--save-path", status=3)
    assert not path.table("sweep")["converged"].any()


@pytest.mark.parametrize(
    ("extra", "warning"),
    [(["--recover", "model.npy"], "recovery_unconverged"), (["--ensemble", 3], "ensemble_unconverged")],
)
@pytest.mark.parametrize("penalty", ["identity", "diff1"])
def test_an_extra_that_does_not_converge_ends_with_status_3(tikho: Tikho, extra, warning, penalty):
    """With b = 0, x itself is exact at once."""
    A, model = regression(13, m=40, n=40)
    files = tikho.save(A=A, b=np.zeros(40), model=model)
    options = ["--penalty", penalty, "--method", "lsqr", "--alpha", 0.01, "--max-iter", 5, "--noise-std", 1]
    run = tikho.solve(*files[:2], *options, *extra, status=3)
    assert run.warnings == [warning]


def test_standardising_a_sparse_matrix_under_a_pinned_row(tikho: Tikho):
    A, b = regression(14)
    A *= np.random.default_rng(14).random(A.shape) < 0.5
    weights = pinning([11])
    scipy.sparse.save_npz(tikho.directory / "A.npz", scipy.sparse.csr_matrix(A))
    files = tikho.save(b=b, w=weights)
    run = tikho.solve(
        "A.npz", files[0], "--weights", files[1], "--standardize", "--intercept", "--alpha", 1e30
    )
    with precision():
        problem = replace(problem_of(A, b, weights, intercept=True), standardize=True)
        np.testing.assert_allclose(run.x, rounded(problem.solutions(1e30))[:, 0], rtol=1e-8)


def test_standardising_a_wide_matrix_with_pinned_unknowns(tikho: Tikho):
    """In standardised units the pinned coefficients are 1e15 times the rest, which the penalty settles."""
    A, b = regression(14, m=12, n=24)
    A[:3] = np.eye(3, 24)
    weights = pinning([0, 1, 2], m=12)
    files = tikho.save(A=A, b=b, w=weights)
    run = tikho.solve(*files[:2], "--weights", files[2], "--standardize", "--alpha", 1e-3, processes=2)
    np.testing.assert_allclose(run.x, solution(1e-3, A, b, weights, standardize=True), rtol=1e-9)


@pytest.mark.parametrize("intercept", [False, True])
def test_raw_powers_are_not_taken_for_heavy_rows(tikho: Tikho, intercept):
    """A change in the last digit of A moves this x by 4e-5."""
    t = np.linspace(0, 100, 60)
    A, b = np.vander(t, 20), np.sin(0.06 * t) + 0.1 * np.random.default_rng(15).normal(size=60)
    run = tikho.solve(*tikho.save(A=A, b=b), "--alpha", 2e12, *["--intercept"] * intercept)
    right, sizes = solution(2e12, A, b, intercept=intercept), np.linalg.norm(A, axis=0)
    assert np.linalg.norm(sizes * (run.x - right)) < 2e-3 * np.linalg.norm(sizes * right)


def test_the_default_rule_keeps_powers_that_share_the_signal(tikho: Tikho):
    t = np.linspace(0, 100, 60)
    curve = np.sin(0.06 * t)
    A, b = np.vander(t, 20), curve + 0.1 * np.random.default_rng(16).normal(size=60)
    run = tikho.solve(*tikho.save(A=A, b=b))
    assert np.linalg.norm(A @ run.x - curve) < 0.2 * np.linalg.norm(curve)


def test_bounds_and_a_prior_that_a_timestamp_would_cancel_on_lsqr(tikho: Tikho):
    A, b = regression(17)
    A[:, 0] = 1.7e12 + 1e10 * A[:, 0]
    options = ["--method", "lsqr", "--prior", 0.5, "--alpha", 0, "--lower", -100]
    run = tikho.solve(*tikho.save(A=A, b=b), *options)
    np.testing.assert_allclose(run.x, solution(0, A, b), rtol=1e-8)


@pytest.mark.parametrize("processes", [1, 3])
def test_nearly_dependent_heavy_rows_cost_the_large_columns_no_digits(tikho: Tikho, processes: int) -> None:
    """Whitening spreads the first row of the Laplace transform, which alone sees the tiny columns."""
    tikho("generate", "i_laplace", "--size", 200, "--out", "laplace")
    root = np.linalg.cholesky(0.9 ** abs(np.subtract.outer(np.arange(200), np.arange(200))))
    A = np.linalg.solve(root, np.load(tikho.directory / "laplace/A.npy"))
    random = np.random.default_rng(4)
    b = A @ random.standard_normal(200) + 1e-3 * random.standard_normal(200)
    run = tikho.solve(*tikho.save(A=A, b=b), "--alpha", 1e-6, processes=processes)
    U, sigma, Vt = np.linalg.svd(A)
    x = Vt.T @ (sigma / (sigma**2 + 1e-6) * (U.T @ b))
    assert np.linalg.norm(run.x - x) <= 1e-9 * np.linalg.norm(x)
