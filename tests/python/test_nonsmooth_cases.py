"""The penalties tv and l1 on hard inputs, and with each way of choosing alpha."""

import numpy as np
import pandas as pd
import pytest
from conftest import assert_close, regression
from scipy.sparse import csr_matrix
from scipy.sparse.linalg import aslinearoperator
from sklearn.linear_model import Lasso, LassoCV

import tikho

pytestmark = pytest.mark.filterwarnings("error:.*(converge|unsettled|at_edge):tikho.SolverWarning")
METHODS = ["interior", "pdhg"]


def lasso(A, b, alpha, intercept=False):
    return Lasso(alpha=alpha / (2 * len(b)), fit_intercept=intercept, tol=1e-13, max_iter=10**6).fit(A, b)


def assert_lasso_is_optimal(A, b, alpha, x, tolerance):
    slope = 2 * A.T @ (b - A @ x) / alpha
    assert abs(slope).max() <= 1 + tolerance
    assert abs(slope - np.sign(x))[x != 0].max(initial=0) <= tolerance


def steps(n=80, seed=0):
    x = np.where(abs(np.arange(n) - 30) < 12, 1.0, 0)
    return x, np.random.default_rng(seed).normal(size=n)


@pytest.mark.parametrize("name", ["shaw", "baart", "heat"])
@pytest.mark.parametrize("alpha", [1e3, 1e-1, 1e-6])
def test_total_variation_is_optimal_at_any_condition(name, alpha):
    """On a line, the multipliers are the running sums of the gradient."""
    A, (x, noise) = tikho.problem(name, size=80).A, steps()
    b = A @ x + 1e-3 * noise
    x = tikho.solve(A, b, penalty="tv", alpha=alpha).x
    p = np.cumsum(2 * A.T @ (A @ x - b)) / alpha
    assert abs(p[-1]) < 1e-4
    assert abs(p).max() < 1 + 1e-4
    assert alpha * np.sum(abs(np.diff(x)) - p[:-1] * np.diff(x)) < 1e-4 * np.sum((A @ x - b) ** 2)


@pytest.mark.parametrize("form", [np.asarray, csr_matrix, aslinearoperator])
@pytest.mark.parametrize("method", METHODS)
def test_every_storage_with_a_covariance(form, method):
    A, b = regression()
    C = 0.6 ** abs(np.subtract.outer(np.arange(60), np.arange(60)))
    W = np.linalg.inv(np.linalg.cholesky(C))
    x = tikho.solve(form(A), b, covariance=C, penalty="l1", alpha=0.5, method=method, tol=1e-9).x
    assert_close(x, lasso(W @ A, W @ b, 0.5).coef_, 1e-7)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("penalty", ["l1", "tv", ["l1", np.linspace(0, 1, 9)]])
def test_covariates_and_unpenalised_columns_are_projected_out(method, penalty):
    A, b = regression()
    Z, free = A[:, :2], A[:, 11:]
    options = {"alpha": 0.2, "method": method, "tol": 1e-9}
    N = np.hstack([Z, free])
    outside = np.eye(60) - N @ np.linalg.pinv(N)
    x = tikho.solve(outside @ A[:, 2:11], outside @ b, penalty=penalty, **options).x
    terms = penalty if isinstance(penalty, str) else ["l1", np.r_[penalty[1], 0]]
    result = tikho.solve(A[:, 2:], b, covariates=Z, unpenalized=[9], penalty=terms, start=5, **options)
    assert_close(result.x, np.r_[x, np.linalg.lstsq(N, b - A[:, 2:11] @ x, rcond=None)[0][2]], 1e-6)


@pytest.mark.parametrize("noise", [0.01, 0.3, 1])
def test_the_iteration_finds_alpha_above_and_below_its_first_guess(noise):
    random = np.random.default_rng(3)
    x = np.kron(random.random((3, 3)), np.ones((12, 12))).ravel()
    A, b = csr_matrix(np.eye(x.size)), x + noise * random.normal(size=x.size)
    options = {"penalty": "tv", "shape": (36, 36), "truth": x, "method": "pdhg"}
    errors = tikho.solve(A, b, alpha=noise * np.geomspace(30, 0.3, 9), select="none", **options).sweep[
        "error"
    ]
    assert tikho.solve(A, b, **options).summary["solutions"][0]["error"] < 1.25 * errors.min()


def test_the_iteration_scores_correlated_columns_as_the_interior_method_does():
    random = np.random.default_rng(4)
    A = 0.3 * random.normal(size=(40, 150)).cumsum(1) + random.normal(size=(40, 150))
    b, options = A[:, ::50].sum(1) + random.normal(size=40), {"penalty": "l1", "intercept": True}
    iterated = tikho.solve(A, b, method="pdhg", **options).sweep
    solved = iterated["converged"] == 1
    exact = tikho.solve(A, b, method="interior", alpha=iterated["alpha"][solved], **options).sweep
    np.testing.assert_allclose(iterated["cv"][solved], exact["cv"], rtol=0.03)


def test_a_sparse_solution_among_correlated_columns_takes_few_passes():
    """With one step size for all the columns it takes 448."""
    random = np.random.default_rng(4)
    A = random.normal(size=(60, 800)) + 0.1 * random.normal(size=(60, 800)).cumsum(1)
    b = A[:, ::200].sum(1) + random.normal(size=60)
    result = tikho.solve(A, b, penalty="l1", alpha=30, method="pdhg")
    assert_lasso_is_optimal(A, b, 30, result.x, 1e-2)
    assert result.summary["iterations"] < 300


def test_the_refit_of_a_line_is_the_posterior_mean_of_its_jumps():
    """Where two jumps are beyond doubt, that is near the means of the three pieces."""
    x, noise = steps()
    b = x + 0.02 * noise
    means = np.concatenate([np.full(len(piece), piece.mean()) for piece in np.split(b, [19, 42])])
    result = tikho.solve(np.eye(80), b, penalty="tv", alpha=np.geomspace(3, 0.03, 5), save_path=True)
    distances, scores = np.linalg.norm(result.path - means, axis=1), result.sweep["refit"]
    scored = np.isfinite(scores)
    assert scored.sum() >= 3
    assert abs(scores - distances)[scored].max() < 0.02


@pytest.mark.parametrize("shape", [(36,), (6, 6), (4, 3, 3)])
@pytest.mark.parametrize("penalty", ["tv", "l1", ["tv", "l1", "diff2*0.3"]])
def test_the_methods_choose_alike_with_everything_at_once(shape, penalty):
    random, mask = np.random.default_rng(5), (np.arange(36) != 7).reshape(shape)
    x = 1.0 * (abs(np.arange(35) - 15) < 4)
    A, Z, w = random.normal(size=(50, 35)), random.normal(size=(50, 2)), random.uniform(0.5, 2, 50)
    b = A @ x + Z.sum(1) + 0.2 * random.normal(size=50)
    options = {"penalty": penalty, "mask": mask, "covariates": Z, "weights": w, "lower": 0, "select": "refit"}
    dense = tikho.solve(A, b, method="interior", **options)
    assert_close(dense.x, x, 0.1)
    for form in csr_matrix, aslinearoperator:
        iterated = tikho.solve(form(A), b, method="pdhg", **options)
        assert_close(iterated.x, dense.x, 0.03)


def test_the_search_stops_where_least_squares_is_as_good():
    A, _ = regression(400, 4)
    result = tikho.solve(A, A @ [1, 10, 100, 1000] + A[::-1, 0], penalty="l1", intercept=True)
    assert np.sum(result.sweep["converged"] == 1) < 28


@pytest.mark.parametrize("method", METHODS)
def test_units_do_not_matter(method):
    A, (x, noise) = np.eye(80), steps()
    b, options = x + 0.1 * noise, {"penalty": "tv", "method": method}
    plain, scaled = tikho.solve(A, b, **options), tikho.solve(A * 2.0**-70, b * 2.0**40 + 2.0**55, **options)
    assert scaled.alpha == pytest.approx(plain.alpha * 2.0**-30, rel=0.3)
    assert np.linalg.norm(plain.x - x) < 0.5 * np.linalg.norm(b - x)


@pytest.mark.parametrize("method", METHODS)
def test_columns_in_mixed_units(method):
    random = np.random.default_rng(2)
    sizes = np.array([1e7, 1e3, 1, 1, 1, 1, 1e-2])
    A = random.normal(size=(200, 7)) * sizes
    x = np.array([1, 0, 1, 0, 0, 2, 0]) / sizes
    b = A @ x + 0.3 * random.normal(size=200)
    result = tikho.solve(A, b, penalty="l1", method=method)
    assert_lasso_is_optimal(A, b, result.alpha, result.x, 1e-2)
    assert_close(result.x * sizes, x * sizes, 0.05)


@pytest.mark.parametrize(("name", "target"), [("diabetes.tab.txt", "Y"), ("gasoline.csv", "octane")])
@pytest.mark.parametrize("standardize", [False, True])
def test_real_tables(data, name, target, standardize):
    table = pd.read_csv(data / "regression" / name, sep="\t" if "tab" in name else ",")
    A, b = table.drop(columns=target).to_numpy(float), table[target].to_numpy(float)
    result = tikho.solve(A, b, penalty="l1", intercept=True, standardize=standardize)
    scale = A.std(0) if standardize else 1
    assert result.summary["rule"] == "cv"
    assert_lasso_is_optimal((A - A.mean(0)) / scale, b - b.mean(), result.alpha, result.x * scale, 1e-5)


@pytest.mark.parametrize("method", METHODS)
def test_folds_and_a_held_out_set_score_as_scikit_learn_does(method):
    A, b = regression()
    b = A[:, :3].sum(1) + np.random.default_rng(1).normal(size=60)
    alphas, options = np.geomspace(300, 0.003, 11), {"penalty": "l1", "method": method, "tol": 1e-9}
    folded = tikho.solve(A, b, alpha=alphas, intercept=True, **options)
    peer = LassoCV(alphas=alphas / (2 * 48), cv=5, tol=1e-13).fit(A, b)
    assert_close(folded.sweep["cv"], peer.mse_path_.mean(1), 1e-4)
    held = tikho.solve(A[:40], b[:40], alpha=alphas, holdout=(A[40:], b[40:]), **options)
    errors = [np.mean((lasso(A[:40], b[:40], alpha).predict(A[40:]) - b[40:]) ** 2) for alpha in alphas]
    assert_close(held.sweep["holdout"], errors, 1e-6)


def test_degrees_of_freedom_count_the_pieces_and_match_finite_differences():
    x, noise = steps()
    b, options = x + 0.1 * noise, {"penalty": "tv", "select": "gcv", "alpha": 0.3, "method": "interior"}
    line = tikho.solve(np.eye(80), b, **options)
    assert line.sweep["dof"][0] == pytest.approx(1 + np.sum(abs(np.diff(line.x)) > 1e-6), abs=0.05)
    image = tikho.solve(np.eye(80), b, shape=(8, 10), **options)
    moved = tikho.solve(np.eye(80), b[:, None] + 1e-3 * np.eye(80), shape=(8, 10), penalty="tv", alpha=0.3).x
    assert image.sweep["dof"][0] == pytest.approx(np.trace(moved - image.x[:, None]) / 1e-3, rel=0.05)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("penalty", ["tv", "l1"])
def test_degenerate_data(method, penalty):
    A, _ = regression()
    options = {"penalty": penalty, "alpha": 1, "method": method}
    assert not tikho.solve(A, np.zeros(60), **options).x.any()
    assert not tikho.solve(0 * A, A[:, 0], **options).x.any()
    assert_close(tikho.solve(A, A[:, 0], lower=2, upper=2, **options).x, np.full(12, 2.0), 0)
    if penalty == "tv":
        assert_close(tikho.solve(A, A.sum(1), **options).x, np.ones(12), 1e-8)


def test_an_iteration_that_crawls_hands_over():
    A, (x, noise) = tikho.problem("shaw", size=900).A[::30], steps(900)
    alphas = np.geomspace(1e-5, 1e3, 10)
    result = tikho.solve(A, A @ x + 1e-3 * noise[:30], penalty="l1", alpha=alphas, select="none", tol=1e-7)
    assert "pdhg had not finished" in result.summary["reason"]
    assert result.sweep["converged"].all()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"rank": 3}, "no truncation"),
        ({"uncertainty": True}, "no error bars"),
        ({"ensemble": 5}, "no error bars or ensemble"),
        ({"loss": "huber"}, "the loss squares"),
        ({"penalty": ["l1", "diff1*auto"]}, "only alpha is chosen"),
        ({"penalty": ["tv*1,2", "identity"]}, "only alpha is chosen"),
        ({"select": "loo"}, "not defined for the penalties"),
        ({"select": "decay"}, "not defined for the penalties"),
        ({"alpha": [1, 0]}, "positive alpha"),
        ({"method": "svd"}, "use interior or pdhg"),
        ({"standardize": True}, "standardised columns"),
        ({"penalty": "diff1", "method": "pdhg"}, "without tv or l1"),
        ({"penalty": "diff1", "select": "refit"}, "only for the penalties"),
    ],
)
def test_what_has_no_meaning_is_refused(options, words):
    with pytest.raises(ValueError, match=words):
        tikho.solve(*regression(), **{"penalty": "tv", **options})
