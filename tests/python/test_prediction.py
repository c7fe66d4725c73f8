"""The default rule of a regression, against scikit-learn's leave-one-out and folds."""

import sys

import numpy as np
import pytest
from conftest import ROOT, assert_close, launch, program
from scipy.signal import lfilter
from sklearn.linear_model import Ridge, RidgeCV
from sklearn.model_selection import KFold, cross_val_predict

import tikho

pytestmark = pytest.mark.filterwarnings("ignore::tikho.SolverWarning")
ALPHAS = np.geomspace(1e-3, 1e5, 17)


def series(errors, features=0.95, m=200, n=30):
    """A target for each correlation of the errors."""
    random = np.random.default_rng(4)

    def slow(correlation, columns):
        shocks = random.normal(size=(m, columns)) * np.sqrt(1 - correlation**2)
        return lfilter([1], [1, -correlation], shocks, axis=0)

    X = slow(features, n)
    return X, 5 + 0.1 * X @ random.normal(size=(n, len(errors))) + np.hstack([slow(e, 1) for e in errors])


def best_by_runs(X, Y):
    misses = [cross_val_predict(Ridge(alpha), X, Y, cv=KFold(10)) - Y for alpha in ALPHAS]
    return ALPHAS[np.argmin(np.sum(np.square(misses), axis=1), axis=0)]


def best_by_single_rows(X, y):
    return RidgeCV(ALPHAS).fit(X, y).alpha_


@pytest.mark.parametrize("method", ["svd", "lsqr", "partial"])
def test_any_target_with_slow_errors_is_validated_by_runs(method):
    X, Y = series([0, 0, 0.9])
    with pytest.warns(tikho.SolverWarning, match="runs of consecutive rows"):
        result = tikho.solve(X, Y, alpha=ALPHAS, intercept=True, method=method)
    assert_close(result.alpha, best_by_runs(X, Y))
    assert result.alpha[2] != pytest.approx(best_by_single_rows(X, Y[:, 2]))


def test_processes_agree_on_runs():
    X, Y = series([0, 0.9])
    np.save("X.npy", X)
    np.save("Y.npy", Y)
    assert "by cv" in program("solve", "X.npy", "Y.npy", "--intercept", "--out", "run", processes=3)
    assert_close(tikho.load("run").x, tikho.solve(X, Y, intercept=True, folds=10).x, 1e-7)


def sorted_by_target():
    random = np.random.default_rng(0)
    X = random.normal(size=(200, 1)) + 0.3 * random.normal(size=(200, 40))
    y = X.mean(axis=1) + 0.5 * random.normal(size=200)
    return X[np.argsort(y)], np.sort(y)


def curve():
    t = np.linspace(-1, 1, 200)
    return np.vander(t, 9)[:, :-1], np.sin(12 * t) + 0.1 * np.random.default_rng(0).normal(size=200)


@pytest.mark.parametrize(
    "problem",
    [series([0]), series([0.9], features=0), sorted_by_target(), curve()],
    ids=["independent errors", "independent features", "sorted", "curve"],
)
def test_leave_one_out_stays_where_neighbours_give_nothing_away(problem):
    X, y = problem[0], problem[1].ravel()
    result = tikho.solve(X, y, alpha=ALPHAS, intercept=True)
    assert result.summary["rule"] == "loo"
    assert_close(result.alpha, best_by_single_rows(X, y))


def test_a_named_rule_is_kept():
    X, Y = series([0.9])
    result = tikho.solve(X, Y[:, 0], alpha=ALPHAS, intercept=True, select="loo")
    assert_close(result.alpha, best_by_single_rows(X, Y[:, 0]))


@pytest.mark.parametrize("n", [30, 120])
@pytest.mark.parametrize("weighted", [False, True])
def test_centring_by_hand_changes_no_choice(n, weighted):
    X, Y = series([0], features=0, m=60, n=n)
    y, weights = Y[:, 0], np.linspace(0.5, 2, 60) if weighted else None
    centred = X - np.average(X, 0, weights), y - np.average(y, 0, weights)
    theirs = RidgeCV(ALPHAS).fit(X, y, weights)
    assert_close(tikho.solve(*centred, alpha=ALPHAS, weights=weights).x, theirs.coef_)
    assert tikho.solve(X, centred[1], weights=weights).summary["rule"] == "decay"
    assert tikho.solve(centred[0], y, weights=weights).summary["rule"] == "decay"


@pytest.mark.parametrize("method", ["lsqr", "partial"])
@pytest.mark.parametrize("options", [{"one_se": True}, {"intercept": True}])
def test_an_iteration_has_the_same_default(method, options):
    X, Y = series([0], features=0, m=100)
    ours, direct = (tikho.solve(X, Y, alpha=ALPHAS, method=name, **options) for name in (method, "svd"))
    assert ours.summary["rule"] == "loo"
    assert_close(ours.alpha, direct.alpha)


def uneven_leverages(m, n):
    """The rows differ in size, and the first has a column to itself."""
    random = np.random.default_rng(m)
    X = random.normal(size=(m, n)) * np.exp(0.5 * random.normal(size=(m, 1)))
    X[:, 0] = np.arange(m) == 0
    return X, 3 + X @ random.normal(size=n) + random.normal(size=m)


def by_refits(X, y, weights, alpha):
    errors = []
    for i in range(len(y)):
        rest = [np.delete(values, i, axis=0) for values in (X, y, weights)]
        errors.append(Ridge(alpha, solver="svd").fit(*rest).predict(X[[i]])[0] - y[i])
    return np.average(np.square(errors), weights=weights)


@pytest.mark.parametrize("method", ["lsqr", "partial"])
@pytest.mark.parametrize(("n", "heavy"), [(12, 1), (12, 1e9), (60, 1)])
def test_leave_one_out_of_few_rows_is_exact_on_an_iteration(method, n, heavy):
    X, y = uneven_leverages(30, n)
    weights = np.r_[1, 0, heavy, np.linspace(0.5, 2, 27)]
    options = {"intercept": True, "weights": weights, "select": "loo", "method": method}
    scores = tikho.solve(X, y, alpha=[30, 0.1, 0], **options).sweep["loo"]
    np.testing.assert_allclose(
        scores[:2], [by_refits(X, y, weights, alpha) for alpha in (30, 0.1)], rtol=1e-6
    )
    assert scores[2] == pytest.approx(by_refits(X, y, weights, 1e-6), rel=1e-3)


@pytest.mark.parametrize(("m", "n"), [(300, 100), (250, 500), (5000, 120)])
def test_sampled_leverages_come_near_the_exact_scores(m, n):
    X, y = uneven_leverages(m, n)
    alphas = [1000, 100, 10]
    exact = np.array([-RidgeCV([alpha]).fit(X, y).best_score_ for alpha in alphas])
    sweep = tikho.solve(X, y, alpha=alphas, intercept=True, method="lsqr").sweep
    assert np.abs(sweep["loo"] / exact - 1).max() < min(0.05, np.abs(sweep["gcv"] / exact - 1).max() / 2)


@pytest.mark.parametrize(("penalty", "size"), [("diff1", 1), ("identity", 1e9)])
@pytest.mark.parametrize(("m", "n"), [(30, 12), (30, 60), (300, 100)])
def test_leave_one_out_where_lsqr_solves_each_alpha(penalty, size, m, n):
    X, y = uneven_leverages(m, n)
    X[:, 3] *= size
    weights = np.r_[1, 0, np.linspace(0.5, 2, m - 2)]
    options = {"intercept": True, "weights": weights, "alpha": [1000, 100, 10], "penalty": penalty}
    exact = tikho.solve(X, y, method="svd", **options).sweep["loo"]
    run = tikho.solve(X, y, method="lsqr", **options)
    assert run.summary["rule"] == "loo"
    miss, gcv_miss = (np.abs(run.sweep[name] / exact - 1).max() for name in ("loo", "gcv"))
    assert miss < (1e-4 if m < 64 else gcv_miss / 2)


def test_leave_one_out_with_a_penalty_is_alike_on_any_processes_and_needs_no_room():
    X, y = uneven_leverages(5000, 10)
    np.save("X.npy", X)
    np.save("y.npy", y)
    line = "X.npy", "y.npy", "--intercept", "--penalty", "diff1", "--method", "lsqr", "--alpha", "1:1e4:60"
    program("solve", *line, "--out", "run", processes=3)
    options = {"intercept": True, "penalty": "diff1", "method": "lsqr", "alpha": np.geomspace(1, 1e4, 60)}
    one, cramped = (tikho.solve(X, y, memory=memory, **options) for memory in ("1G", "16M"))
    assert_close(tikho.load("run").sweep["loo"], one.sweep["loo"], 1e-3)
    assert "no leverages were kept" in cramped.summary["reason"]
    assert_close(cramped.sweep["loo"], cramped.sweep["gcv"], 1e-4)


def test_leave_one_out_on_lsqr_is_alike_on_any_processes_and_needs_no_room():
    X, y = uneven_leverages(5000, 40)
    np.save("X.npy", X)
    np.save("y.npy", y)
    program("solve", "X.npy", "y.npy", "--intercept", "--method", "lsqr", "--out", "run", processes=3)
    one = tikho.solve(X, y, intercept=True, method="lsqr")
    assert tikho.load("run").alpha == pytest.approx(one.alpha, rel=1e-4)
    cramped = tikho.solve(X, y, alpha=ALPHAS, intercept=True, method="lsqr", memory="16M")
    assert "no leverages were kept" in cramped.summary["reason"]
    assert_close(cramped.sweep["loo"], cramped.sweep["gcv"], 1e-4)


@pytest.mark.parametrize("outliers", [0, 4])
def test_a_chance_minimum_far_below_the_first_is_passed_over(outliers):
    shaw, random = tikho.problem("shaw", 128), np.random.default_rng(1)
    b = shaw.A @ shaw.x_true
    B = b[:, None] + 0.01 * random.normal(size=(128, 100))
    for column in B.T:
        column[random.choice(128, outliers, replace=False)] += 3 * random.choice([-1, 1], outliers)
    errors = {
        rule: tikho.solve(shaw.A, B, intercept=True, select=rule, truth=shaw.x_true).targets["error"]
        for rule in ("auto", "loo")
    }
    assert np.max(errors["loo"]) > 1e4
    assert np.max(errors["auto"]) < 100


def test_a_weak_direction_that_predicts_is_kept():
    """The score has a minimum before the difference of two columns comes in, and a lower one after."""
    random = np.random.default_rng(2)
    X, hidden = random.normal(size=(100, 8)), random.normal(size=100)
    X[:, 1] = X[:, 0] + 1e-4 * hidden
    y = 0.3 * X.sum(axis=1) + 0.5 * hidden + random.normal(size=100)
    assert (
        tikho.solve(X, y, intercept=True).alpha
        == tikho.solve(X, y, intercept=True, select="loo").alpha
        < 1e-6
    )


@pytest.mark.parametrize("method", ["svd", "lsqr"])
def test_the_short_trial_of_prediction(method):
    launch([sys.executable, ROOT / "bench" / "prediction.py", "--short", "--method", method])
