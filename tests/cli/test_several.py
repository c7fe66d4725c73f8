"""Several parameters on 1 to 4 processes, against NumPy at the parameters that were reported."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sparse
from numpy.testing import assert_allclose

M, N = 70, 18
random = np.random.default_rng(4)
A = random.standard_normal((M, N)) * (random.random((M, N)) < 0.4)
B = A @ np.cumsum(random.standard_normal((N, 5)), 0) + 1 + 2 * random.standard_normal((M, 5))
LABELS = np.arange(N) // 7
CENTRED = A - A.mean(0)


def fit(penalty, b):
    return np.linalg.solve(CENTRED.T @ CENTRED + penalty, CENTRED.T @ b)


@pytest.mark.parametrize(("method", "processes"), [("svd", 2), ("factor", 3), ("lsqr", 4)])
def test_chosen_weights(tikho, method, processes):
    sparse.save_npz(tikho.directory / "A.npz", sparse.csr_matrix(A))
    problem = (
        "A.npz",
        *tikho.save(b=B[:, 0]),
        "--intercept",
        "--penalty",
        "diff1",
        "--penalty",
        "identity*auto",
    )
    run = tikho.solve(*problem, "--method", method, "--tol", 1e-10, processes=processes)
    alone = tikho.solve(*problem, "--method", "lsqr" if method == "lsqr" else "svd")
    weights = run.solution["penalty_weights"]
    assert_allclose(weights, alone.solution["penalty_weights"], rtol=0.02 if method == "factor" else 1e-4)
    D = np.diff(np.eye(N), axis=0)
    assert_allclose(
        run.x, fit(run.solution["alpha"] * (D.T @ D + weights[1] ** 2 * np.eye(N)), B[:, 0]), 1e-7
    )


@pytest.mark.parametrize(("method", "processes"), [("auto", 4), ("lsqr", 2)])
def test_groups_of_columns(tikho, method, processes):
    files = tikho.save(A=A, B=B, labels=LABELS)
    problem = *files[:2], "--intercept", "--column-groups", files[2], "--method", method, "--tol", 1e-12
    run, alone = tikho.solve(*problem, processes=processes), tikho.solve(*problem)
    assert_allclose(run.array("alphas"), alone.array("alphas"), rtol=1e-3)
    for alphas, x, b in zip(run.array("alphas").T, run.x.T, B.T, strict=True):
        assert_allclose(x, fit(np.diag(alphas[LABELS]), b), atol=1e-10)


@pytest.mark.parametrize(("shape", "processes"), [((1100, 520), 3), ((515, 700), 4)])
def test_a_large_search_is_dealt_out(tikho, shape, processes):
    """With over 512 unknowns, or as many rows of a wide A, the processes factor one matrix together."""
    draw = np.random.default_rng(5).standard_normal
    X, labels = draw(shape), np.arange(shape[1]) % 3
    y = X @ (draw(shape[1]) * 0.03 * (1 + labels)) + draw(shape[0])
    files = tikho.save(X=X, y=y, labels=labels)
    penalties = [("--column-groups", files[2]), ("--penalty", "diff1", "--penalty", "identity*auto")]
    for penalty in penalties[: 1 + (shape[0] > shape[1])]:
        problem = *files[:2], *penalty, "--select", "reml"
        together, alone = tikho.solve(*problem, processes=processes), tikho.solve(*problem)
        assert_allclose(together.table("variances"), alone.table("variances"), rtol=1e-6)
        D, variances = np.diff(np.eye(shape[1]), axis=0), together.table("variances")["variance"]
        if "diff1" in penalty:
            weight = together.solution["penalty_weights"][1]
            S = together.solution["alpha"] * (D.T @ D + weight**2 * np.eye(shape[1]))
        else:
            S = np.diag(together.array("alphas").ravel()[labels])
            assert_allclose(variances[0] / variances[1:], together.array("alphas").ravel(), rtol=0.05)
        assert_allclose(together.x, np.linalg.solve(X.T @ X + S, X.T @ y), atol=1e-8)


def test_groups_of_a_table(tikho):
    names = [f"{'abc'[label]}{j}" for j, label in enumerate(LABELS)]
    pd.DataFrame(A, columns=names).assign(y=B[:, 0]).to_csv(tikho.directory / "t.csv", index=False)
    problem = "t.csv", "--target", "y", "--column-groups", "b*"
    run = tikho.solve(*problem, "--column-groups", "a?", "--standardize", "--select", "reml", processes=3)
    alphas = run.array("alphas")[[1, 0, 2]]
    assert_allclose(run.x, fit(np.diag(alphas[LABELS] * A.var(0)), B[:, 0]), rtol=1e-8)
    variances = run.table("variances")["variance"]
    assert_allclose(variances[0] / variances[1:], run.array("alphas"), rtol=0.05)
    assert "two groups" in tikho.refused("solve", *problem, "--column-groups", "*7", processes=2)
    assert "features is called" in tikho.refused("solve", *problem, "--column-groups", "z")


def test_australia(tikho, data):
    """Where the likelihood is greatest, the identity has about six times the weight of L."""
    folder = data / "inverse/australia"
    terms = "--penalty", folder / "L.npz", "--penalty", "identity*auto"
    run = tikho.solve(folder / "A.npz", folder / "b.npy", *terms, "--prior", 3.15e-4)
    paths, L = (sparse.load_npz(folder / name) for name in ("A.npz", "L.npz"))
    change, pull = run.x - 3.15e-4, paths.T @ (np.load(folder / "b.npy") - paths @ run.x)
    push = run.solution["alpha"] * (L.T @ (L @ change) + run.solution["penalty_weights"][1] ** 2 * change)
    assert np.linalg.norm(pull - push) < 1e-3 * np.linalg.norm(pull)
    assert 3 < run.solution["penalty_weights"][1] < 12
