"""The default rule of a regression, against scikit-learn's leave-one-out and folds."""

import numpy as np
import pytest
from conftest import assert_close, program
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


def test_one_standard_error_has_folds_on_an_iteration():
    X, Y = series([0], features=0)
    direct = tikho.solve(X, Y, alpha=ALPHAS, one_se=True, folds=5, method="svd")
    assert_close(tikho.solve(X, Y, alpha=ALPHAS, one_se=True, method="lsqr").alpha, direct.alpha)
