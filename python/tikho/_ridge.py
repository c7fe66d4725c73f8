"""A scikit-learn estimator."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn import config_context
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.model_selection import GroupKFold, check_cv
from sklearn.utils import assert_all_finite, validation

from tikho._options import column_indices
from tikho._run import Array
from tikho._solve import solve

# It was a method before scikit-learn 1.6, and Debian 12 has 1.2.
validate_data = getattr(validation, "validate_data", None) or BaseEstimator._validate_data


def fold_labels(cv: Any, X: Any, y: Any, groups: Any) -> NDArray[np.intp]:
    """A label for each row. tikho's folds are a partition, with each held out from all the others."""
    if cv is None:
        return np.unique(validation.column_or_1d(groups), return_inverse=True)[1]
    labels, times_held = np.zeros(len(y), np.intp), np.zeros(len(y), np.intp)
    whole = True
    for label, (train, test) in enumerate(check_cv(cv).split(X, y, groups)):
        labels[test] = label
        times_held[test] += 1
        whole &= len(train) + len(test) == len(y)
    if not whole or np.any(times_held != 1):
        raise ValueError(
            "cv must hold out each row once and train on all the rest, as KFold and GroupKFold do"
        )
    return labels


class Ridge(MultiOutputMixin, RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """Ridge regression that chooses alpha, for each target, from one factorisation.

    Parameters
    ----------
    alpha : "auto", float or sequence of floats
        As scikit-learn's. "auto" searches the whole spectrum, and a sequence is a grid to choose from.
    fit_intercept : bool
    standardize : bool
        Penalise the columns as if scaled to unit deviation. The coefficients stay in the data's units.
    unpenalized : None, or indices, a boolean mask or names of columns
        These are fitted without a penalty, as the intercept is.
    cv : None, int, splitter or iterable of splits
        How to validate alpha. None is leave-one-out, or leave-one-group-out if `fit` is given groups.
        If neighbouring rows are too alike for leave-one-out, it is ten runs of rows, with a warning.
        An int is that many runs of consecutive rows, or that many folds of whole groups.
    column_groups : array of shape (n_features,) or None
        A numeric label for each feature. Each group of features gets its own alpha: banded ridge.
    options : dict or None
        Further keywords of `tikho.solve`, such as `{"loss": "huber"}`.

    Attributes
    ----------
    coef_ : array of shape (n_features,) or (n_targets, n_features)
    intercept_, alpha_ : float or array of shape (n_targets,)
        With `column_groups`, alpha_ has a first axis more, for the groups by ascending label.
    result_ : tikho.Result
        With the sweep and the report.
    """

    def __init__(
        self,
        alpha: Any = "auto",
        *,
        fit_intercept: bool = True,
        standardize: bool = False,
        unpenalized: Any = None,
        cv: Any = None,
        column_groups: Any = None,
        options: dict[str, Any] | None = None,
    ) -> None:
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.standardize = standardize
        self.unpenalized = unpenalized
        self.cv = cv
        self.column_groups = column_groups
        self.options = options

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """`groups` has a label for each row. Rows with one label are held out together."""
        with config_context(assume_finite=True):  # the solver looks, and one pass over X is enough
            X, y = validate_data(self, X, y, accept_sparse="csr", multi_output=True, y_numeric=True)
        options = {"alpha": self.alpha, "intercept": self.fit_intercept, "standardize": self.standardize}
        if self.column_groups is not None:
            options["column_groups"] = np.asarray(self.column_groups)
        if "covariates" in (self.options or {}):
            raise ValueError(
                "predict() needs the covariates in X; make them columns, and name them in unpenalized"
            )
        if self.unpenalized is not None:
            options["unpenalized"] = column_indices(self.unpenalized, getattr(self, "feature_names_in_", []))
        if sample_weight is not None:
            options["weights"] = validation._check_sample_weight(sample_weight, X)
        if self.cv is not None or groups is not None:
            by_groups = isinstance(self.cv, int | np.integer) and groups is not None
            options["folds"] = fold_labels(GroupKFold(self.cv) if by_groups else self.cv, X, y, groups)
        try:
            self.result_ = solve(X, y, **options, **(self.options or {}))
        except ValueError:
            assert_all_finite(X, input_name="X")  # scikit-learn's message says how to impute
            assert_all_finite(y, input_name="y")
            raise
        if hasattr(self, "feature_names_in_"):
            self.result_._run.name_columns(self.feature_names_in_, [])
        self.coef_ = self.result_.x.T
        self.intercept_ = self.result_.intercept
        self.alpha_ = self.result_.alpha if self.column_groups is None else self.result_.alphas
        return self

    def predict(self, X: Any) -> Array:
        validation.check_is_fitted(self)
        X = validate_data(self, X, accept_sparse=["csr", "csc", "coo"], reset=False)
        return np.asarray(X @ self.coef_.T + self.intercept_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
