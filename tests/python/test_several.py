"""Several parameters: weights that are chosen or swept, and groups of columns."""

import numpy as np
import pytest
import scipy.linalg
import scipy.sparse as sparse
from conftest import assert_close, ridge
from numpy.testing import assert_allclose
from scipy.optimize import lsq_linear, minimize
from scipy.sparse.linalg import aslinearoperator

import tikho

pytestmark = pytest.mark.filterwarnings("ignore::tikho.SolverWarning")

M, N = 150, 40
EYE, D2 = np.eye(N), np.diff(np.eye(N), 2, axis=0)
BOTH = ["identity", ("diff2", "auto")]
LABELS = np.array([5, -1, 2.5, 5] * 10)
GROUPS = [EYE[np.equal(LABELS, label)] for label in (-1, 2.5, 5)]


def smooth_problem(seed=0, targets=None):
    random = np.random.default_rng(seed)
    A = random.standard_normal((M, N)) * (random.random((M, N)) < 0.3)
    root = np.linalg.cholesky(np.linalg.inv(EYE + 30 * D2.T @ D2))
    x = root @ random.standard_normal((N, targets) if targets else N)
    return A, A @ x + random.standard_normal((M, *x.shape[1:]))


def banded_problem(targets):
    random = np.random.default_rng(1)
    A = random.standard_normal((M, N)) + 1
    sizes = np.transpose([np.sum(G, axis=0) for G in GROUPS]) @ 10 ** random.uniform(-0.7, 0.3, (3, targets))
    return A, A @ (sizes * random.standard_normal((N, targets))) + 3 + random.standard_normal((M, targets))


def stack(terms, weights):
    return np.vstack([weight * L for weight, L in zip(weights, terms, strict=True)])


def marginal(A, terms, alphas):
    return np.eye(len(A)) + A @ np.linalg.solve(
        stack(terms, np.sqrt(alphas)).T @ stack(terms, np.sqrt(alphas)), A.T
    )


def reml(A, B, terms, first=None):
    """The alphas of greatest likelihood, from the covariance of the data. The first may be given."""

    def deviance(logs):
        V = marginal(A, terms, np.exp(logs) if first is None else np.r_[first, np.exp(logs)])
        return np.mean(len(A) * np.log(np.sum(B * np.linalg.solve(V, B), axis=0))) + np.linalg.slogdet(V)[1]

    return np.exp(minimize(deviance, np.ones(len(terms) - (first is not None)), method="BFGS", tol=1e-4).x)


def contrasts(*arrays):
    """Takes an intercept out of the data."""
    return [scipy.linalg.null_space(np.ones((1, M))).T @ array for array in arrays]


def alphas_of(result):
    variances = result.variances["variance"].reshape(result.summary["targets"], -1)
    return variances[0, 0] / variances[0, 1:]


@pytest.mark.parametrize(
    ("convert", "method", "tolerance"),
    [
        (np.asarray, "auto", 0.03),
        (sparse.csr_matrix, "svd", 0.03),
        (aslinearoperator, "svd", 0.03),
        (aslinearoperator, "lsqr", 0.5),
    ],
)
def test_weights_are_those_of_greatest_likelihood(convert, method, tolerance):
    A, B = smooth_problem(targets=3)
    result = tikho.solve(convert(A), B, penalty=BOTH, method=method, tol=1e-9)
    alphas = reml(A, B, [EYE, D2])
    assert_allclose(result.penalty_weights, np.sqrt(alphas / alphas[0]), rtol=tolerance / 2)
    for target, alpha in enumerate(result.alpha):
        expected = ridge(A, B[:, target], alpha, stack([EYE, D2], result.penalty_weights))
        assert_close(result.x[:, target], expected, 1e-7)


def test_the_likelihood_follows_weights_a_covariance_and_a_prior():
    A, b = smooth_problem(1)
    weights, prior = np.linspace(0.5, 2, M), np.linspace(0, 0.3, N)
    W = np.linalg.inv(np.linalg.cholesky(scipy.linalg.toeplitz(0.4 ** np.arange(M)))) * np.sqrt(weights)
    Q = scipy.linalg.null_space((W @ np.ones(M))[None]).T @ W
    options = {"weights": weights, "ar1": 0.4, "prior": prior, "intercept": True, "select": "reml"}
    result = tikho.solve(A, b + 5, penalty=BOTH, **options)
    assert_allclose(alphas_of(result), reml(Q @ A, Q @ (b - A @ prior), [EYE, D2]), rtol=0.05)


def test_a_term_that_another_hides_is_found():
    """First differences alone are a false maximum, with twice the error."""
    x = np.sin(np.linspace(0, 15, 3000))
    b = x + 0.1 * np.random.default_rng(0).standard_normal(3000)
    penalty = ["diff2", ("diff1", "auto")]
    result = tikho.solve(sparse.identity(3000, format="csr"), b, penalty=penalty)
    assert result.penalty_weights[1] < 0.1
    assert not result.summary["warnings"]


def test_pinned_rows_are_not_passed_over():
    A, B = banded_problem(2)
    weights = np.r_[1e22, np.ones(M - 1)]
    result = tikho.solve(A, B, column_groups=LABELS, weights=weights)
    assert "weights_unsettled" in [warning["code"] for warning in result.summary["warnings"]]
    for alphas, x, b in zip(result.alphas.T, result.x.T, B.T, strict=True):
        exact = ridge(A * np.sqrt(weights)[:, None], b * np.sqrt(weights), 1, stack(GROUPS, np.sqrt(alphas)))
        assert not result.converged or np.linalg.norm(x - exact) < 1e-4 * np.linalg.norm(exact)


def test_a_single_alpha_is_held():
    A, b = smooth_problem()
    result = tikho.solve(A, b, alpha=5, penalty=[("identity", 2), ("diff2", "auto")])
    assert_allclose(result.penalty_weights, [2, *np.sqrt(reml(A, b, [EYE, D2], first=20) / 5)], rtol=0.03)


def test_standard_errors_are_those_of_the_average_information():
    A, b = smooth_problem()
    result = tikho.solve(A, b, penalty=BOTH, select="reml")

    def covariance(v):
        return v[0] * marginal(A, [EYE, D2], v[0] / v[1:])

    v = result.variances["variance"]
    P = np.linalg.inv(covariance(v))
    slopes = np.array(
        [(covariance(v + h) - covariance(v - h)) @ P @ b / (2 * h.sum()) for h in np.diag(1e-5 * v)]
    )
    errors = np.sqrt(np.diag(np.linalg.inv(slopes @ P @ slopes.T / 2)))
    assert_allclose(result.variances["standard_error"], errors, rtol=1e-3)
    assert result.alpha == pytest.approx(alphas_of(result)[0], rel=0.03)


@pytest.mark.parametrize(
    ("overlapping", "recorded"),
    [
        (True, [0.2363190, 0.5487910, 0.2876839, 17.8779974, 2.0149803, 0.4364673, 0.5042624]),
        (False, [0.7839232, 1.1949549, 0.2853216, 18.1327273, 2.0126904, 0.4398098, 0.5155302]),
    ],
)
def test_agreement_with_mgcv(overlapping, recorded):
    """The values are from these lines, with mgcv 1.8-41.

    hash <- function(k) (sin(k) * 1000) %% 1 - 0.5
    X <- matrix(hash(1:4000), 200, 20, byrow = TRUE)
    y <- drop(X %*% (sin((1:20) / 2) + hash(1:20) / 2)) + 2 + 2 * hash(5000 + 1:200)
    S <- function(order, rows) crossprod(diff(diag(20), differences = order)[rows, ])
    for (penalties in list(list(diag(20), S(2, 1:18)), list(S(2, 1:8), S(1, 11:19)))) {
      fit <- mgcv::gam(y ~ X, paraPen = list(X = penalties), method = "REML")
      print(c(fit$sp, fit$reml.scale, sum(fit$edf), coef(fit)[1:3]), digits = 7)
    }
    """

    def scatter(k):
        return np.sin(k) * 1000 % 1 - 0.5

    k = np.arange(1, 21)
    X = scatter(np.arange(1, 4001)).reshape(200, 20)
    y = X @ (np.sin(k / 2) + scatter(k) / 2) + 2 + 2 * scatter(np.arange(5001, 5201))
    first, second = (np.diff(np.eye(20), order, axis=0) for order in (1, 2))
    terms = ["identity", "diff2"] if overlapping else [second[:8], first[10:]]
    result = tikho.solve(X, y, penalty=[(term, "auto") for term in terms], intercept=True, select="reml")
    assert_allclose(result.alpha * result.penalty_weights**2, recorded[:2], rtol=0.03)
    found = result.variances["variance"][0], result.dof, result.intercept, *result.x[:2]
    assert_allclose(found, recorded[2:], rtol=5e-3)


def test_a_weight_for_each_axis():
    random = np.random.default_rng(2)
    along = [
        np.diff(np.eye(4 * 5 * 6).reshape(4, 5, 6, -1), k, axis).reshape(-1, 120)
        for k in (1, 2)
        for axis in range(3)
    ]
    names = [f"diff{order}{axis}" for order in (1, 2) for axis in "xyz"]
    A, b, weights = random.standard_normal((90, 120)), random.standard_normal(90), np.arange(1.0, 7)
    result = tikho.solve(A, b, shape=(4, 5, 6), alpha=0.3, penalty=[*zip(names, weights, strict=True)])
    assert_close(result.x, ridge(A, b, 0.3, stack(along, weights)))

    image = np.cumsum(random.standard_normal((12, 1)), 0) + 0.05 * np.cumsum(
        random.standard_normal((12, 10)), 1
    )
    b = image.ravel() + 0.1 * random.standard_normal(120)
    result = tikho.solve(np.eye(120), b, shape=(12, 10), penalty=["diff1x", ("diff1y", "auto")])
    assert result.penalty_weights[1] > 5


def test_chosen_weights_serve_bounds_folds_and_a_loss():
    A, b = smooth_problem()
    plain = tikho.solve(A, b, penalty=BOTH).penalty_weights
    result = tikho.solve(A, b, penalty=BOTH, lower=0, folds=3, tol=1e-9)
    assert_allclose(result.penalty_weights, plain)
    stacked = np.vstack([A, np.sqrt(result.alpha) * stack([EYE, D2], plain)])
    assert_close(result.x, lsq_linear(stacked, np.r_[b, np.zeros(2 * N - 2)], (0, np.inf), "bvls").x, 1e-7)

    b[::15] += 100
    robust = tikho.solve(A, b, penalty=BOTH, loss="huber")
    assert robust.converged
    assert robust.penalty_weights[1] == pytest.approx(plain[1], rel=0.3)


@pytest.mark.parametrize(("select", "judge"), [("gcv", "gcv"), ("auto", "reml"), ("cv", "cv")])
def test_a_map_holds_each_weights_sweep(select, judge):
    A, b = smooth_problem()
    weights, alphas = [0.3, 6, 100], np.geomspace(1e-3, 10, 9)
    result = tikho.solve(A, b, alpha=alphas, penalty=["identity", ("diff2", weights)], select=select)
    each = [
        tikho.solve(A, b, alpha=alphas, penalty=["identity", ("diff2", w)], select=select) for w in weights
    ]
    assert_allclose(result.score_map["weight_2"], np.repeat(weights, 9))
    for name in "alpha", "residual_norm", judge:
        assert_allclose(result.score_map[name], np.concatenate([one.sweep[name] for one in each]), rtol=1e-9)
    best = np.argmin([one.sweep[judge].min() for one in each])
    assert result.penalty_weights[1] == weights[best]
    assert_close(result.x, each[best].x)


def test_a_best_weight_at_the_edge_is_reported():
    with pytest.warns(tikho.SolverWarning, match="edge of its list"):
        tikho.solve(*smooth_problem(), penalty=["identity", ("diff2", "1e-3:1e-1:3")])


@pytest.mark.parametrize(("convert", "method"), [(np.asarray, "auto"), (aslinearoperator, "lsqr")])
def test_each_target_has_its_own_alphas(convert, method):
    A, B = banded_problem(3)
    B[:, 1] = 0
    result = tikho.solve(convert(A), B, column_groups=LABELS, intercept=True, method=method, tol=1e-10)
    assert result.converged
    assert not result.x[:, 1].any()
    for target in 0, 2:
        alphas, centred = result.alphas[:, target], contrasts(A, B[:, target])
        assert_allclose(alphas, reml(*centred, GROUPS), rtol=0.1)
        L = stack(GROUPS, np.sqrt(alphas))
        x = ridge(*centred, 1, L)
        assert_close(result.x[:, target], x, 1e-9)
        assert_close(result.residual[:, target], B[:, target] - A @ x - result.intercept[target], 1e-8)
        assert result.targets["solution_norm"][target] == pytest.approx(np.linalg.norm(L @ x))
        dof = 1 + np.trace(centred[0] @ ridge(centred[0], np.eye(M - 1), 1, L))
        assert result.dof[target] == pytest.approx(dof, rel=0.15 if method == "lsqr" else 1e-6)


@pytest.mark.parametrize("by_folds", [True, False])
def test_validation_scales_each_targets_alphas(by_folds):
    """Each row comes three times, so the likelihood takes much of the noise for signal."""
    A, B = banded_problem(4)
    B += 5 * np.random.default_rng(3).standard_normal(B.shape)
    rows, folds = np.arange(M) // 3, np.arange(M) // 30
    seen, options = (A[rows], B[rows]), {"column_groups": LABELS, "intercept": True}
    result = tikho.solve(
        *seen, **options, **({"folds": folds} if by_folds else {"holdout": (A[50:], B[50:])})
    )
    plain, scales = tikho.solve(*seen, **options).alphas, np.geomspace(1e3, 0.1, 9)
    splits = [(rows[folds != k], rows[folds == k]) for k in range(5)] if by_folds else [(rows, np.s_[50:])]
    A1 = np.c_[A, np.ones(M)]

    def fit(train, b, alphas):
        return ridge(A1[train], b[train], 1, np.c_[stack(GROUPS, np.sqrt(alphas)), np.zeros(N)])

    for target, b in enumerate(B.T):
        errors = [
            sum(
                np.sum((A1[test] @ fit(train, b, s * plain[:, target]) - b[test]) ** 2)
                for train, test in splits
            )
            for s in scales
        ]
        assert_allclose(result.alphas[:, target], scales[np.argmin(errors)] * plain[:, target])
        assert_close(result.x[:, target], fit(rows, b, result.alphas[:, target])[:N], 1e-6)
    assert np.median(result.alphas / plain) > 2


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_matrix, aslinearoperator])
@pytest.mark.parametrize("targets", [1, 2])
def test_a_wide_matrix_has_the_same_likelihood(convert, targets):
    """Rows of weight 0 make it tall, and change nothing else."""
    random, labels = np.random.default_rng(6), np.arange(90) % 3
    A = random.standard_normal((100, 90))
    B = A @ (random.standard_normal((90, targets)) * 0.1 * (1 + labels[:, None]))
    B += 2 * random.standard_normal(B.shape)
    options = {"column_groups": labels, "intercept": True, "select": "reml", "tol": 1e-11}
    wide = tikho.solve(convert(A[:80]), B[:80], **options)
    tall = tikho.solve(A, B, weights=np.arange(100) < 80, **options)
    assert wide.converged
    assert_close(wide.x, tall.x, 1e-6)
    for name in "variance", "standard_error", "dof":
        # The tall form finds the dof of a group that is switched off, 3e-7, as a difference from 30.
        assert_allclose(wide.variances[name], tall.variances[name], rtol=1e-5, atol=1e-10)


@pytest.mark.parametrize("options", [{"select": "loo"}, {"one_se": True}, {"lower": 0, "select": "gcv"}])
def test_any_rule_scales_each_targets_alphas(options):
    A, B = banded_problem(2)
    result = tikho.solve(A, B, column_groups=LABELS, intercept=True, **options)
    plain = tikho.solve(A, B, column_groups=LABELS, intercept=True).alphas
    for target, b in enumerate(B.T):
        diagonal = np.sqrt(plain[:, target]) @ [G.sum(axis=0) for G in GROUPS]
        alone = tikho.solve(A, b, penalty=diagonal, intercept=True, **options)
        assert_allclose(result.alphas[:, target], alone.alpha * plain[:, target])
        assert_close(result.x[:, target], alone.x)
        assert result.intercept[target] == pytest.approx(alone.intercept)


def test_shared_groups_take_their_scale_from_the_rule():
    A, B = banded_problem(2)
    result = tikho.solve(A, B, column_groups=LABELS, intercept=True, shared=True, folds=4)
    alphas, expected = result.alphas[:, 0], reml(*contrasts(A, B), GROUPS)
    assert_allclose(alphas / alphas.min(), expected / expected.min(), rtol=0.03)
    assert_close(result.x, ridge(*contrasts(A, B), 1, stack(GROUPS, np.sqrt(alphas))))
    assert result.summary["rule"] == "cv"


def test_covariates_and_unpenalised_columns_are_left_out_of_the_likelihood():
    A, B = banded_problem(2)
    Z = np.c_[np.ones(M), np.linspace(0, 1, M), np.cos(np.arange(M))]
    B, Q = B + Z @ np.full((3, 2), 20), scipy.linalg.null_space(Z.T).T
    wider, options = np.c_[A, Z[:, 2]], {"intercept": True, "covariates": Z[:, 1], "unpenalized": [N]}
    for b in B, B[:, :1]:
        result = tikho.solve(wider, b, column_groups=np.r_[LABELS, 5], select="reml", **options)
        alphas, x = result.alphas.reshape(3, -1)[:, 0], result.x.reshape(N + 1, -1)[:, 0]
        assert_allclose(alphas, reml(Q @ A, Q @ B[:, 0], GROUPS), rtol=0.1)
        L = np.c_[stack(GROUPS, np.sqrt(alphas)), np.zeros((N, 3))]
        assert_close(x, ridge(np.c_[wider, Z[:, :2]], B[:, 0], 1, L)[: N + 1], 1e-8)
    result = tikho.solve(wider, B[:, 0], penalty=BOTH, select="reml", **options)
    assert_allclose(alphas_of(result), reml(Q @ A, Q @ B[:, 0], [EYE, D2]), rtol=0.1)


def test_a_useless_group_is_switched_off():
    A, B = banded_problem(1)
    centred = np.c_[np.ones(M), A, B]
    useless = scipy.linalg.null_space(centred.T)[:, :10] * 10
    model = tikho.Ridge(column_groups=np.r_[LABELS, np.full(10, 9)]).fit(np.c_[A, useless], B[:, 0])
    assert model.alpha_.shape == (4,)
    assert model.alpha_[3] > 1e5 > 100 * model.alpha_[:3].max()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"penalty": BOTH, "rank": 3}, "alpha alone"),
        ({"penalty": BOTH, "alpha": 0}, "no weight to choose"),
        ({"penalty": ("diff2", [1, 0])}, "positive weight"),
        ({"penalty": ("diff2", "1:2")}, "number of points"),
        ({"penalty": ("diff2", "1:2:1001")}, "at most 1000"),
        ({"penalty": ("diff2", [1, 2]), "select": "lcurve"}, "cannot compare"),
        ({"penalty": "diff1y"}, "along axis 2"),
        ({"column_groups": LABELS, "alpha": 1}, "no list of alphas"),
        ({"column_groups": LABELS, "penalty": "diff1"}, "together"),
        ({"column_groups": LABELS[1:]}, "40 columns"),
    ],
)
def test_refusals(options, words):
    with pytest.raises(ValueError, match=words):
        tikho.solve(*smooth_problem(targets=2), **options)
