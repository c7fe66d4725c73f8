"""Correlated noise and groups of rows, against generalised least squares in NumPy."""

import numpy as np
import pytest
import scipy.linalg
import scipy.sparse as sparse
from conftest import Tikho
from numpy.testing import assert_allclose
from scipy.optimize import lsq_linear

M, N, ALPHA = 90, 14, 0.7
LABELS = np.r_[np.full(25, 7.0), np.tile([-1.0, 2.5], 20), np.full(25, 7.0)]


def regression(m=M, n=N):
    random = np.random.default_rng(3)
    A = (random.standard_normal((m, n)) + 0.5) * (random.random((m, n)) < 0.4)
    b = A @ random.standard_normal(n) + 2 + 0.3 * random.standard_normal(m)
    return A, b, random.uniform(0.5, 2, m)


def ar1(rho, labels):
    C = np.zeros((len(labels), len(labels)))
    for label in set(labels):
        rows = np.flatnonzero(labels == label)
        C[np.ix_(rows, rows)] = scipy.linalg.toeplitz(rho ** np.arange(len(rows)))
    return C


def precision(C, weights):
    """The matrix of the misfit. A row of weight zero is left out before C is inverted."""
    used, P = np.ix_(weights > 0, weights > 0), np.zeros_like(C)
    P[used] = np.linalg.pinv(C[used], 1e-10, hermitian=True)
    return np.sqrt(weights)[:, None] * P * np.sqrt(weights)


def normal_matrix(A, P, alpha):
    """With the intercept as the last unknown."""
    A1 = np.c_[A, np.ones(len(A))]
    return A1, A1.T @ P @ A1 + alpha * np.diag(np.r_[np.ones(A.shape[1]), 0])


def gls(A, b, P, alpha=ALPHA):
    A1, G = normal_matrix(A, P, alpha)
    return np.linalg.solve(G, A1.T @ P @ b)


def save(tikho, name, matrix, is_sparse):
    if not is_sparse:
        return tikho.save(**{name: matrix})[0]
    sparse.save_npz(tikho.directory / f"{name}.npz", sparse.csr_matrix(matrix))
    return tikho.directory / f"{name}.npz"


def check_fit(run, A, b, P):
    *x, c = gls(A, b, P)
    r = b - A @ x - c
    assert_allclose(np.r_[run.x, run.solution["intercept"]], [*x, c], atol=1e-7)
    assert_allclose(run.array("residual"), r, atol=1e-6)
    assert run.solution["residual_norm"] == pytest.approx(np.sqrt(r @ P @ r), rel=1e-6)
    return r


FIT = ["--intercept", "--alpha", ALPHA, "--tol", 1e-10]


@pytest.mark.parametrize(
    ("method", "is_sparse", "processes", "rho"),
    [("svd", False, 1, 0.9), ("gram", True, 2, -0.6), ("lsqr", True, 3, 0.5), ("lsqr", False, 4, 0.9)],
)
def test_ar1_in_groups_with_weights(tikho: Tikho, method, is_sparse, processes, rho):
    A, b, w = regression()
    w[[0, 29, 30, 31, 45, 66]] = 0
    w[10:12] = 4, 1  # at rho = 0.5 the intercept's whitened column has a zero here
    files = save(tikho, "A", A, is_sparse), *tikho.save(b=b, w=w, g=LABELS)
    options = "--weights", files[2], "--row-groups", files[3], "--ar1", rho, "--method", method
    run = tikho.solve(*files[:2], *options, *FIT, processes=processes)
    P = precision(ar1(rho, LABELS), w)
    r = check_fit(run, A, b, P)
    groups = [(label == LABELS) & (w > 0) for label in (-1, 2.5, 7)]
    expected = [[0, LABELS[g][0], g.sum(), np.sqrt(np.mean(r[g] ** 2)), r[g] @ (P @ r)[g], 1] for g in groups]
    assert_allclose(run.table("groups"), expected, rtol=1e-6)


def covariances():
    random = np.random.default_rng(4)
    F = random.standard_normal((M, 2 * M))
    units = np.logspace(-1, 1, M)
    band = scipy.linalg.toeplitz(np.r_[3, 1, 0.4, np.zeros(M - 3)])
    return {
        "dense": [units[:, None] * (F @ F.T) * units / M],
        "banded": [band],
        "singular": [F[:, :50] @ F[:, :50].T / 50],
        "blocks": [band[:35, :35], F[:40, :30] @ F[:40, :30].T / 30, np.diag(np.arange(15.0))],
    }


@pytest.mark.parametrize("kind", covariances())
@pytest.mark.parametrize(("method", "is_sparse", "processes"), [("svd", False, 2), ("lsqr", True, 3)])
def test_covariance(tikho: Tikho, kind, method, is_sparse, processes):
    A, b, w = regression()
    w[[3, 50]] = 0
    blocks = covariances()[kind]
    files = save(tikho, "A", A, is_sparse), *tikho.save(b=b, w=w)
    options = [f"--covariance={save(tikho, f'C{k}', C, is_sparse and k != 1)}" for k, C in enumerate(blocks)]
    run = tikho.solve(
        *files[:2], "--weights", files[2], *options, "--method", method, *FIT, processes=processes
    )
    check_fit(run, A, b, precision(scipy.linalg.block_diag(*blocks), w))


def test_a_large_sparse_problem_stays_sparse(tikho: Tikho):
    m = 30000
    C = sparse.diags([0.4, 1, 0.4], [-1, 0, 1], (m, m))
    b = np.sin(np.arange(m))
    files = save(tikho, "A", sparse.eye(m), True), *tikho.save(b=b), save(tikho, "C", C, True)
    options = "--alpha", 1, "--memory", "200M", "--tol", 1e-9
    x = tikho.solve(*files[:2], "--covariance", files[2], *options, processes=2).x
    assert_allclose(x + C @ x, b, atol=1e-7)
    x = tikho.solve(*files[:2], "--ar1", 0.5, *options, processes=2).x
    r = b - x
    assert_allclose((1.25 * r[1:-1] - 0.5 * (r[2:] + r[:-2])) / 0.75, x[1:-1], atol=1e-7)


@pytest.mark.parametrize(
    "options",
    [
        "--uncertainty --penalty diff1",
        "--select gcv --lower -0.5 --ensemble 3",
        "--select loo --prior 1",
        "--folds 4",
        "--rank 5 --method partial",
        "--loss huber --alpha 0.5",
    ],
)
def test_other_options_see_the_whitened_problem(tikho: Tikho, options):
    A, b, _ = regression()
    C = ar1(0.8, np.zeros(M))
    W = np.linalg.inv(np.linalg.cholesky(C))
    files = tikho.save(A=A, b=b, WA=W @ A, Wb=W @ b, C=C)
    common = *options.split(), "--noise-std", 2, "--tol", 1e-9
    expected = tikho.solve(*files[2:4], *common)
    for noise in ("--ar1", 0.8), ("--covariance", files[4]):
        run = tikho.solve(*files[:2], *noise, *common, processes=2)
        for name in {"x", "x_std", "ensemble"} & {file.stem for file in expected.folder.iterdir()}:
            assert_allclose(run.array(name), expected.array(name), rtol=1e-5, atol=1e-7)


@pytest.mark.parametrize("rule", ["loo", "cv"])
def test_validation_refits_the_intercept(tikho: Tikho, rule):
    A, b, _ = regression()
    W = np.linalg.inv(np.linalg.cholesky(ar1(0.7, np.zeros(M))))
    errors = []
    for held in np.split(np.arange(M), M if rule == "loo" else 5):
        kept = np.delete(W, held, axis=0)
        *x, c = gls(A, b, kept.T @ kept)
        errors += [*(W[held] @ (b - A @ x - c))]
    options = "--ar1", 0.7, "--intercept", "--alpha", f"{ALPHA},9", "--select", rule
    sweep = tikho.solve(*tikho.save(A=A, b=b), *options, processes=3).table("sweep")
    assert sweep[rule][sweep.alpha == ALPHA].item() == pytest.approx(np.mean(np.square(errors)), rel=1e-8)


def test_bounds_error_bars_and_standardising_with_an_intercept(tikho: Tikho):
    A, b, _ = regression()
    P = np.linalg.inv(ar1(0.7, np.zeros(M)))
    common = *tikho.save(A=A, b=b), "--ar1", 0.7, *FIT
    A1, G = normal_matrix(A, P, ALPHA)
    R = np.linalg.cholesky(G).T
    bounded = lsq_linear(R, np.linalg.solve(R.T, A1.T @ P @ b), ([0] * N + [-np.inf], np.inf), "bvls").x
    assert_allclose(tikho.solve(*common, "--lower", 0, processes=2).x, bounded[:N], atol=1e-7)
    deviations = tikho.solve(*common, "--uncertainty", "--noise-std", 1).array("x_std")
    assert_allclose(deviations, np.sqrt(np.diag(np.linalg.inv(G)))[:N], rtol=1e-7)
    centred = A - P.sum(0) @ A / P.sum()
    spread = np.sqrt(np.diag(centred.T @ P @ centred) / P.sum())
    assert_allclose(tikho.solve(*common, "--standardize").x, gls(A / spread, b, P)[:N] / spread, atol=1e-8)


def noisy_groups():
    """The precise group has few rows for each unknown, so its residual is well below its noise."""
    random = np.random.default_rng(6)
    labels = np.repeat([0.0, 1, 2], [160, 400, 400])
    A = random.standard_normal((len(labels), 80))
    deviations = np.array([0.02, 0.5, 3])
    noise = np.linalg.cholesky(ar1(0.8, labels)) @ random.standard_normal(len(labels))
    return A, A @ random.standard_normal(80) + deviations[labels.astype(int)] * noise, labels, deviations


@pytest.mark.parametrize(("method", "processes"), [("svd", 1), ("lsqr", 2)])
def test_the_noise_is_estimated(tikho: Tikho, method, processes):
    A, b, labels, deviations = noisy_groups()
    files = tikho.save(A=A, b=b, g=labels)
    options = "--row-groups", files[2], "--balance", "--ar1", "auto", "--method", method
    run = tikho.solve(*files[:2], *options, "--intercept", "--alpha", ALPHA, processes=processes)
    weights, rho = run.table("groups").weight.to_numpy(), run.solution["noise_correlation"]
    assert rho == pytest.approx(0.8, abs=0.05)
    assert_allclose(weights**-0.5, deviations, rtol=0.2)
    P = precision(ar1(rho, labels), weights[labels.astype(int)])
    assert_allclose(run.x, gls(A, b, P)[:-1], atol=1e-5)

    # Helmert's condition: each group's chi-squared is its rows less its share of the fit.
    A1, G = normal_matrix(A, P, ALPHA)
    leverages = np.diag(A1 @ np.linalg.solve(G, A1.T @ P))
    assert_allclose(
        run.table("groups").chi_squared, np.bincount(labels.astype(int), 1 - leverages), rtol=0.08
    )


def test_what_is_no_model_of_the_noise_is_refused(tikho: Tikho):
    A, b, _ = regression()
    good = ar1(0.5, np.zeros(M))
    skew, negative, missing = good.copy(), good.copy(), good.copy()
    skew[80, 70] += 0.1
    negative[85, 85] = -1
    missing[85, 85] = np.nan
    files = tikho.save(A=A, b=b, g=LABELS, B=np.c_[b, b])
    for C, options, words in [
        (skew, [], "not symmetric: its entries (81, 71)"),
        (negative, [], "the variance of row 86 is -1"),
        (missing, [], "row 86"),
        (good - 0.5 * np.eye(M), [], "not positive semidefinite"),
        (good[1:, 1:], [], "has 89 rows, but A has 90"),
        (good[:, 1:], [], "must be square"),
        (0 * good, [], "no row has"),
        (np.eye(M) - 1 / M, ["--intercept"], "singular along a constant"),
        (good, ["--row-groups", files[2], "--balance"], "independent groups"),
        (good, ["--ar1", 0.5], "cannot be given together"),
    ]:
        arguments = *files[:2], "--covariance", *tikho.save(C=C), *options
        assert words in tikho.refused("solve", *arguments, processes=2)
    assert "below 1" in tikho.refused("solve", *files[:2], "--ar1", 1)
    assert "needs --row-groups" in tikho.refused("solve", *files[:2], "--balance")
    assert "one target" in tikho.refused("solve", files[0], files[3], "--ar1", "auto")
