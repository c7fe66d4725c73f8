"""The estimator, against scikit-learn's own."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sparse
from conftest import assert_close, regression
from sklearn import linear_model
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, LeaveOneGroupOut, TimeSeriesSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import tikho

pytestmark = pytest.mark.filterwarnings("ignore::tikho.SolverWarning")
ALPHAS = np.geomspace(1e-4, 10, 12)
X, y = regression()
y = y + 3


@pytest.mark.parametrize("model", [tikho.Ridge(), tikho.Ridge(1.0, fit_intercept=False)], ids=repr)
def test_scikit_learns_checks(model):
    check_estimator(model)


@pytest.mark.parametrize("form", [np.asarray, sparse.csc_matrix])
def test_a_given_alpha_is_scikit_learns(form):
    weights = np.linspace(0.5, 2, len(y))
    ours = tikho.Ridge(0.3).fit(form(X), y, sample_weight=weights)
    theirs = linear_model.Ridge(0.3).fit(X, y, sample_weight=weights)
    assert_close(ours.coef_, theirs.coef_)
    assert_close(ours.predict(form(X)), theirs.predict(X))


def test_a_grid_is_validated_as_by_ridge_cv():
    X, Y = regression(targets=4, seed=3)
    Y = Y + np.geomspace(0.01, 1, 4) * np.random.default_rng(0).standard_normal(Y.shape)
    ours, theirs = (
        tikho.Ridge(ALPHAS).fit(X, Y),
        linear_model.RidgeCV(ALPHAS, alpha_per_target=True).fit(X, Y),
    )
    assert len(set(theirs.alpha_)) > 1
    for name in "alpha_", "coef_", "intercept_":
        assert_close(getattr(ours, name), getattr(theirs, name))


GROUPS = np.array([*"abcdef"] * 10)


@pytest.mark.parametrize(
    ("cv", "groups", "splitter"),
    [(4, None, KFold(4)), (None, GROUPS, LeaveOneGroupOut()), (3, GROUPS, GroupKFold(3))],
)
def test_folds_score_as_in_a_grid_search(cv, groups, splitter):
    search = GridSearchCV(
        linear_model.Ridge(), {"alpha": ALPHAS}, cv=splitter, scoring="neg_mean_squared_error"
    )
    search.fit(X, y, groups=groups)
    model = tikho.Ridge(ALPHAS, cv=cv).fit(X, y, groups=groups)
    sweep = pd.DataFrame(model.result_.sweep).sort_values("alpha")
    assert_close(sweep["cv"], -search.cv_results_["mean_test_score"])
    assert model.alpha_ == search.best_params_["alpha"]


def test_splits_that_are_no_partition_are_refused():
    with pytest.raises(ValueError, match="hold out each row once"):
        tikho.Ridge(cv=TimeSeriesSplit()).fit(X, y)


@pytest.mark.parametrize("backend", ["loky", "threading", "multiprocessing"])
def test_a_pipeline_under_a_parallel_grid_search(backend):
    from joblib import parallel_backend

    tikho.Ridge().fit(X, y)  # so that the workers come from a process that has started MPI
    scores = []
    for model in tikho.Ridge(), linear_model.Ridge():
        search = GridSearchCV(make_pipeline(StandardScaler(), model), {"ridge__alpha": ALPHAS}, n_jobs=2)
        with parallel_backend(backend):
            scores.append(search.fit(X, y).cv_results_["mean_test_score"])
    assert_close(*scores)


def test_a_data_frame_lends_its_names():
    frame = pd.DataFrame(X).add_prefix("feature ")
    model = tikho.Ridge().fit(frame, y)
    assert [*model.feature_names_in_] == model.result_.column_names == [*frame]
    with pytest.raises(ValueError, match="feature names"):
        model.predict(frame.iloc[:, ::-1])
    model.result_.save("run")
    assert_close(pd.read_csv("run/coefficients.csv")["value"], [model.intercept_, *model.coef_])
