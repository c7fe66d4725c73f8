"""Covariates, unpenalised columns and diagonal penalties, against the normal equations of all the columns."""

from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sparse
from numpy.testing import assert_allclose
from scipy.optimize import lsq_linear
from scipy.sparse.linalg import aslinearoperator

import tikho

pytestmark = pytest.mark.filterwarnings("ignore::tikho.SolverWarning")

M, N, ALPHA, FREE = 50, 9, 2.5, [2, 6]
random = np.random.default_rng(11)
A = random.standard_normal((M, N)) * (random.random((M, N)) < 0.7)
Z = random.standard_normal((M, 3)) + 1
b = A @ random.standard_normal(N) + Z @ [3, -2, 1] + 5 + random.standard_normal(M)
w, d = random.uniform(0.5, 2, M), random.uniform(0.3, 3, N)
DESIGN = np.c_[A, Z, np.ones(M)]
MARKS = np.isin(np.arange(N), FREE)
MODEL = {"covariates": Z, "intercept": True, "unpenalized": FREE}
STORAGES = {"dense": np.asarray, "sparse": sparse.csr_matrix, "free": aslinearoperator}
ROUTES = [
    *[("dense", method) for method in ("svd", "gram", "lsqr")],
    *[("sparse", method) for method in ("svd", "lsqr", "partial", "factor")],
    ("free", "lsqr"),
]


def padded(L):
    return np.c_[L, np.zeros((len(L), 4))]


IDENTITY = padded(np.eye(N)[~MARKS])
DIFFERENCES = np.diff(IDENTITY, axis=0)


def inverse(L=IDENTITY, alpha=ALPHA, weights=np.ones(M), design=DESIGN):  # noqa: B008
    """What takes b to the coefficients of the design. The weights may be an inverse covariance."""
    W = weights if weights.ndim == 2 else np.diag(weights)
    return np.linalg.solve(design.T @ W @ design + alpha * L.T @ L, design.T @ W)


def coefficients(result):
    return np.r_[result.x, result.covariates, result.intercept]


def codes(result):
    return [warning["code"] for warning in result.summary["warnings"]]


@pytest.mark.parametrize(("storage", "method"), ROUTES)
@pytest.mark.parametrize("kind", ["identity", "diagonal", "diff1", "stacked"])
def test_every_route_fits_all_the_columns(storage, method, kind):
    if method == "partial" and kind in ("diff1", "stacked"):
        return
    scaled = IDENTITY * np.r_[d, np.zeros(4)]
    L, options = {
        "identity": (IDENTITY, {}),
        "diagonal": (2 * scaled, {"penalty": (d * ~MARKS, 2), "unpenalized": None}),
        "diff1": (DIFFERENCES, {"penalty": "diff1"}),
        "stacked": (np.r_[DIFFERENCES, scaled], {"penalty": ["diff1", d]}),
    }[kind]
    model = np.arange(N, dtype=float)
    common = {"weights": w, "alpha": ALPHA, "tol": 1e-10, "noise_std": 2, "uncertainty": True}
    result = tikho.solve(STORAGES[storage](A), b, method=method, recover=model, **MODEL | common | options)
    H = inverse(L, weights=w)
    assert result.converged
    assert_allclose(coefficients(result), H @ b, atol=1e-7)
    assert_allclose(result.residual, b - DESIGN @ H @ b, atol=1e-7)
    assert_allclose(result.summary["solutions"][0]["solution_norm"], np.linalg.norm(L @ H @ b), rtol=1e-7)
    assert_allclose(result.recovered, (H @ A @ model)[:N], atol=1e-7)
    posterior = np.linalg.inv(DESIGN.T * w @ DESIGN + ALPHA * L.T @ L)
    assert_allclose(result.x_std, 2 * np.sqrt(np.diag(posterior))[:N], rtol=1e-5)
    assert_allclose(result.resolution, np.diag(H @ DESIGN)[:N], atol=1e-6)
    if method not in ("lsqr", "factor"):
        assert_allclose(result.dof, np.trace(H @ DESIGN), rtol=1e-6)


@pytest.mark.parametrize("penalty", ["identity", "diff1"])
def test_error_bars_of_a_wide_problem_count_what_the_data_do_not_see(penalty):
    options = MODEL | {"covariates": Z[:9], "alpha": ALPHA, "noise_std": 1, "uncertainty": True}
    L = IDENTITY if penalty == "identity" else DIFFERENCES
    posterior = np.linalg.inv(DESIGN[:9].T @ DESIGN[:9] + ALPHA * L.T @ L)
    result = tikho.solve(A[:9], b[:9], penalty=penalty, **options)
    assert_allclose(result.x_std, np.sqrt(np.diag(posterior))[:N], rtol=1e-9)


@pytest.mark.parametrize("rule", ["loo", "cv", "holdout"])
def test_validation_fits_the_covariates_again(rule):
    labels = {"loo": np.arange(M), "cv": np.arange(M) % 4, "holdout": np.arange(M) >= 40}[rule]
    L = IDENTITY * np.r_[d, np.zeros(4)]
    errors = [
        (b - DESIGN @ inverse(L, weights=1.0 * (labels != label)) @ b)[labels == label]
        for label in ([True] if rule == "holdout" else np.unique(labels))
    ]
    rows = slice(40 if rule == "holdout" else M)
    options = {
        "loo": {},
        "cv": {"folds": labels},
        "holdout": {"holdout": (A[40:], b[40:]), "holdout_covariates": Z[40:]},
    }[rule]
    result = tikho.solve(
        A[rows], b[rows], penalty=d, alpha=[ALPHA, 9], **MODEL | {"covariates": Z[rows]} | options
    )
    assert result.summary["rule"] == rule
    assert_allclose(result.sweep[rule][0], np.mean(np.concatenate(errors) ** 2), rtol=1e-9)


@pytest.mark.parametrize("method", ["lsqr", "partial"])
def test_iterations_count_the_covariates_in_their_leverages(method):
    H = DESIGN @ inverse()
    result = tikho.solve(sparse.csr_matrix(A), b, alpha=[ALPHA, 9], method=method, **MODEL)
    assert_allclose(result.sweep["loo"][0], np.mean(((b - H @ b) / (1 - np.diag(H))) ** 2), rtol=1e-4)


def test_the_default_rule_aims_at_prediction_unless_x_is_smoothed():
    assert tikho.solve(A, b, covariates=Z).summary["rule"] == "loo"
    assert tikho.solve(A, b, unpenalized=FREE).summary["rule"] == "loo"
    assert tikho.solve(A, b, covariates=Z, penalty="diff1").summary["rule"] == "decay"


@pytest.mark.parametrize("storage", STORAGES)
def test_covariates_are_whitened_too(storage):
    C = 0.6 ** abs(np.subtract.outer(np.arange(M), np.arange(M)))
    expected = inverse(weights=np.linalg.inv(C)) @ b
    for noise in {"ar1": 0.6}, {"covariance": C}:
        result = tikho.solve(STORAGES[storage](A), b, alpha=ALPHA, tol=1e-10, **MODEL | noise)
        assert_allclose(coefficients(result), expected, atol=1e-7)
        assert_allclose(result.residual, b - DESIGN @ expected, atol=1e-7)


@pytest.mark.parametrize("loss", ["huber", "l1"])
def test_a_loss_has_no_slope_along_any_column(loss):
    wild = b + 30 * (np.arange(M) % 10 == 0)
    result = tikho.solve(A, wild, alpha=ALPHA, loss=loss, noise_std=1, tol=1e-9, **MODEL)
    c = coefficients(result)
    r, force = wild - DESIGN @ c, ALPHA * IDENTITY.T @ IDENTITY @ c
    assert_allclose(result.residual, r, atol=1e-9)
    if loss == "huber":
        assert_allclose(DESIGN.T @ np.clip(r, -1.345, 1.345), force, atol=1e-5)
    else:
        exact = abs(r) < 1e-6
        wanted = 2 * force - DESIGN[~exact].T @ np.sign(r[~exact])
        assert lsq_linear(DESIGN[exact].T, wanted, (-1, 1), "bvls").cost < 1e-9


def test_bounds_pass_over_unpenalised_columns_but_not_over_zeros_of_a_diagonal():
    def bounded(lower):
        stack = np.r_[DESIGN, np.sqrt(ALPHA) * IDENTITY]
        limits = np.r_[lower, [-np.inf] * 4], np.inf
        return lsq_linear(stack, np.r_[b, np.zeros(len(IDENTITY))], limits, "bvls", tol=1e-14).x

    result = tikho.solve(A, b, alpha=ALPHA, lower=2, **MODEL)
    assert_allclose(coefficients(result), bounded(np.where(MARKS, -np.inf, 2)), atol=1e-9)
    assert result.x[FREE].min() < 2
    result = tikho.solve(A, b, alpha=ALPHA, lower=2, **MODEL | {"unpenalized": None, "penalty": 1.0 * ~MARKS})
    assert_allclose(coefficients(result), bounded(np.full(N, 2)), atol=1e-9)


def test_a_prior_standardising_several_targets_and_the_truth():
    B, prior = np.c_[b, b[::-1]], np.arange(N, dtype=float)
    L = IDENTITY * np.r_[d * A.std(axis=0), np.zeros(4)]
    shift = np.r_[prior, np.zeros(4)][:, None]
    expected = shift + inverse(L) @ (B - DESIGN @ shift)
    options = {"penalty": d, "standardize": True, "prior": prior, "truth": d, "save_path": True}
    result = tikho.solve(A, B, alpha=ALPHA, **MODEL | options)
    assert_allclose(np.vstack([result.x, result.covariates, result.intercept]), expected, atol=1e-10)
    assert_allclose(result.path, expected[:N].T, atol=1e-10)
    assert_allclose(result.sweep["error"], np.linalg.norm(expected[:N].T - d, axis=1) / np.linalg.norm(d))


@pytest.mark.parametrize("pinned", [1, 1e12])
def test_an_ensemble_moves_the_unpenalised_unknowns_too(pinned):
    weights = w * np.where(np.arange(M) == 3, pinned, 1)
    result = tikho.solve(A, b, alpha=ALPHA, weights=weights, noise_std=2, ensemble=3000, **MODEL)
    expected = 2 * np.linalg.norm(inverse(weights=weights) / np.sqrt(weights), axis=1)
    assert_allclose(result.ensemble_std, expected[:N], rtol=0.06)


def test_saved_triplets_serve_only_the_same_covariates():
    tikho.solve(A, b, save_svd="svd", penalty=d, **MODEL)
    result = tikho.solve(A, b[::-1], alpha=ALPHA, use_svd="svd", penalty=d, **MODEL)
    assert_allclose(coefficients(result), inverse(IDENTITY * np.r_[d, np.zeros(4)]) @ b[::-1], atol=1e-10)
    with pytest.raises(ValueError, match="does not belong"):
        tikho.solve(A, b, use_svd="svd", penalty=d, **MODEL | {"covariates": Z**2})


@pytest.mark.parametrize("pinned", [1, 1e20])
def test_units_do_not_matter_and_repeated_covariates_get_zero(pinned):
    start = 1.7e9 + np.round(1e6 * Z[:, 0])
    duration = np.round(100 * Z[:, 1])
    awkward = np.c_[start, start + duration, duration, 1e-120 * Z[:, 2], np.full(M, 0.3), np.zeros(M)]
    options = {"intercept": True, "alpha": 0, "weights": np.where(np.arange(M) == 3, pinned, 1)}
    result = tikho.solve(np.c_[A, 3 * start + 1], b, covariates=awkward, **options)
    plain = tikho.solve(A, b, covariates=np.c_[start - 1.7e9, duration, Z[:, 2]], **options)
    assert_allclose(result.x, np.r_[plain.x, 0], atol=1e-7)
    assert_allclose(result.dof, N + 4)
    assert_allclose(result.covariates[3] * 1e-120, plain.covariates[2], rtol=1e-6)
    assert not result.covariates[[2, 4, 5]].any()
    assert {"dependent_covariates", "constant_columns"} <= {*codes(result)}


def rational_solution(design, b, weights, L):
    design, b, weights, L = (np.vectorize(Fraction)(values) for values in (design, b, weights, L))
    rows = np.c_[design.T * weights @ design + Fraction(ALPHA) * L.T @ L, design.T * weights @ b]
    for j in range(len(rows)):
        pivot = rows[j] / rows[j, j]
        rows -= np.outer(rows[:, j], pivot)
        rows[j] = pivot
    return rows[:, -1].astype(float)


@pytest.mark.parametrize("kind", ["pinned", "repeated", "conflicting", "graded", "multiplied", "large in A"])
def test_light_rows_count_beside_heavy_ones(kind):
    design, data, weights = DESIGN[:24].copy(), b[:24].copy(), np.ones(24)
    if kind in ("repeated", "conflicting"):
        design[17], data[17] = design[4], data[17 if kind == "conflicting" else 4]
    if kind == "graded":
        weights = np.logspace(0, 28, 24)[np.arange(24) * 7 % 24]
    elif kind in ("multiplied", "large in A"):
        design[[4, 17], : N + 3 * (kind == "multiplied")] *= 2.0**45
        data[[4, 17]] *= 2.0**45
    else:
        weights[[4, 17]] = 1e30, 2e30
    free = None if kind == "large in A" else FREE
    L = IDENTITY if free else padded(np.eye(N))
    model = {"covariates": design[:, N:-1], "intercept": True, "unpenalized": free}
    result = tikho.solve(design[:, :N], data, weights=weights, alpha=ALPHA, **model)
    assert result.converged
    assert_allclose(coefficients(result), rational_solution(design, data, weights, L), rtol=1e-8, atol=1e-9)


def test_a_repeated_pinned_row_cancels_although_its_covariate_has_an_offset():
    design = np.c_[A[:16, :4], 1.7e9 + np.round(1e5 * Z[:16, 0]), np.ones(16)]
    data, weights = b[:16].copy(), np.ones(16)
    design[9], data[9], weights[[2, 9, 12]] = design[2], data[2], (1e26, 3e26, 2e26)
    result = tikho.solve(
        design[:, :4], data, covariates=design[:, 4], intercept=True, weights=weights, alpha=ALPHA
    )
    expected = rational_solution(design, data, weights, np.eye(4, 6))
    assert_allclose(coefficients(result), expected, rtol=1e-7)
    light = np.delete(data - design @ expected, [2, 9, 12])
    assert_allclose(result.summary["solutions"][0]["residual_norm"], np.linalg.norm(light), rtol=1e-6)


def test_digits_that_a_tiny_covariate_in_a_pinned_row_costs_are_reported():
    z, weights = np.r_[1e-12, Z[1:, 0]], np.r_[1e30, np.ones(M - 1)]
    assert "failed_check" in codes(tikho.solve(A, b, covariates=z, weights=weights, alpha=ALPHA))


@pytest.mark.parametrize(
    "options",
    [
        {"penalty": "tv", "alpha": 9},
        {"penalty": "tv", "alpha": 9, "lower": 0, "method": "pdhg"},
        {"penalty": "l1", "alpha": 30},
        {"penalty": ["diff1", "identity*auto"], "alpha": ALPHA},
        {"column_groups": np.arange(N) // 5, "select": "reml"},
    ],
    ids=str,
)
def test_other_penalties_see_what_the_covariates_leave(options):
    free = DESIGN[:, np.r_[MARKS, [True] * 4]]
    rest = np.linalg.svd(free)[0][:, free.shape[1] :]
    reduced = {key: value[~MARKS] if key == "column_groups" else value for key, value in options.items()}
    x = tikho.solve(rest.T @ A[:, ~MARKS], rest.T @ b, **reduced).x
    result = tikho.solve(A, b, **MODEL | options)
    assert result.converged
    assert_allclose(result.x[~MARKS], x, atol=2e-3)
    assert_allclose(free.T @ (b - DESIGN @ coefficients(result)), 0, atol=1e-9)


def test_one_row_is_still_a_matrix_and_a_diagonal_truncates_as_one():
    result = tikho.solve(A, b, penalty=d[None, :], alpha=ALPHA)
    assert_allclose(result.x, inverse(d[None, :], design=A) @ b, atol=1e-10)
    assert "is one row" in result.summary["notes"]
    vector, matrix = (tikho.solve(A, b, penalty=L, rank=3) for L in (d * ~MARKS, np.diag(d * ~MARKS)))
    assert_allclose(vector.x, matrix.x, atol=1e-10)


def test_unpenalised_columns_lie_outside_the_shape():
    mask = np.arange(8).reshape(2, 4) != 5
    pairs = [(0, 1), (1, 2), (2, 3), (5, 6), (0, 4), (2, 5), (3, 6)]
    L = np.array([IDENTITY[j] - IDENTITY[i] for i, j in pairs])
    result = tikho.solve(A, b, penalty="diff1", mask=mask, alpha=ALPHA, recover="checkerboard", **MODEL)
    assert_allclose(coefficients(result), inverse(L) @ b, atol=1e-10)
    assert '"images"' in result.report()


def test_the_estimator_takes_unpenalised_columns_by_name():
    pytest.importorskip("sklearn")
    frame = pd.DataFrame(np.c_[A, Z], columns=[*"abcdefghixyz"])
    model = tikho.Ridge(ALPHA, unpenalized=[*"cgxyz"]).fit(frame, b)
    assert_allclose(model.predict(frame), DESIGN @ inverse() @ b, atol=1e-10)
    assert_allclose(tikho.solve(frame, b, alpha=ALPHA, intercept=True, unpenalized=[*"cgxyz"]).x, model.coef_)
    with pytest.raises(ValueError, match="name them in unpenalized"):
        tikho.Ridge(options={"covariates": Z}).fit(A, b)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"unpenalized": range(N)}, "every column is unpenalised"),
        ({"unpenalized": [N]}, "from 1 to 9"),
        ({"unpenalized": FREE, "lower": np.zeros(N)}, "unknown 3 is unpenalised"),
        ({"unpenalized": FREE, "penalty": np.ones((2, N))}, "must be zero in the unpenalised columns"),
        ({"unpenalized": FREE, "shape": (3, 3)}, "7 penalised columns"),
        ({"covariates": Z, "holdout": (A, b)}, "needs `holdout_covariates`"),
        ({"covariates": Z, "holdout": (A, b), "holdout_covariates": Z[:, :2]}, "has 2 covariates"),
        ({"covariates": np.where(Z > 3, np.nan, Z)}, "covariates holds nan"),
        ({"penalty": d[1:]}, "has 8 values"),
        ({"penalty": 0 * d}, "zero everywhere"),
    ],
)
def test_what_cannot_work_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        tikho.solve(A, b, **options)
