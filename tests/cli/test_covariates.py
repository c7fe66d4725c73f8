"""Covariates from files and tables, on several processes. The tests of Python have the numerics."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose

M, N, ALPHA = 40, 7, 1.5
random = np.random.default_rng(2)
A, Z = random.standard_normal((M, N)), random.standard_normal((M, 2))
B = A @ random.standard_normal((N, 2)) + Z @ [[1, 2], [3, 4]] + random.standard_normal((M, 2))
d = np.array([0, 1, 2, 3, 0.5, 1, 1])


def ridge(design, b, diagonal, weights=None):
    root = np.ones(len(b)) if weights is None else np.sqrt(weights)
    penalty = np.sqrt(ALPHA) * np.eye(len(diagonal), design.shape[1]) * np.c_[diagonal]
    data = np.r_[(root * b.T).T, np.zeros((len(diagonal), *b.shape[1:]))]
    return np.linalg.lstsq(np.r_[root[:, None] * design, penalty], data, rcond=None)[0]


@pytest.mark.parametrize(
    ("processes", "matrix", "method", "pinned"),
    [(2, "A.npy", "svd", 1e10), (3, "A.npz", "lsqr", 1), (4, "A.npy", "gram", 1), (2, "A.npz", "factor", 1)],
)
def test_a_fit_and_its_predictions_on_any_number_of_processes(tikho, processes, matrix, method, pinned):
    w = np.where(np.arange(M) % 17 == 3, pinned, 1 + np.arange(M) % 2)
    tikho.save(A=A, B=B, Z=Z, w=w, new=A[:5], Z_new=Z[:5])
    scipy.sparse.save_npz(tikho.directory / "A.npz", scipy.sparse.csr_matrix(A))
    np.savetxt(tikho.directory / "d.txt", d)
    model = ["--covariates", "Z.npy", "--intercept", "--unpenalized", "6:7"]
    model += ["--penalty", "d.txt", "--weights", "w.npy"]
    options = ["--alpha", ALPHA, "--method", method, "--tol", 1e-9, "--noise-std", 1, "--uncertainty"]
    run = tikho.solve(matrix, "B.npy", *model, *options, processes=processes)
    design, diagonal = np.c_[A, Z, np.ones(M)], d * (np.arange(N) < 5)
    expected = ridge(design, B, diagonal, w)
    assert_allclose(np.vstack([run.x, run.array("covariates"), run.array("intercept")]), expected, atol=1e-7)
    posterior = np.linalg.inv(design.T * w @ design + ALPHA * np.diag(np.r_[diagonal, 0, 0, 0] ** 2))
    assert_allclose(run.array("x_std")[:, 1], np.sqrt(np.diag(posterior))[:N], rtol=1e-4)
    assert [run.summary[key] for key in ("format_version", "covariates", "unpenalized")] == [2, 2, [5, 6]]
    if method == "svd":
        predict = "predict", run.folder, "new.npy", "--out", "p.npy"
        assert "give those of the new rows with --covariates" in tikho.refused(*predict)
        tikho(*predict, "--covariates", "Z_new.npy", processes=3)
        assert_allclose(np.load(tikho.directory / "p.npy"), design[:5] @ expected, atol=1e-7)


def test_groups_of_processes_take_the_covariates_to_their_folds(tikho):
    files = tikho.save(A=A, b=B[:, 0], Z=Z, d=d)
    options = ["--covariates", files[2], "--penalty", files[3], "--alpha", f"{ALPHA},9", "--folds", 4]
    run = tikho.solve(*files[:2], *options, processes=4)
    design, folds = np.c_[A, Z], np.arange(M) // 10
    errors = [
        (B[:, 0] - design @ ridge(design, B[:, 0], d, 1.0 * (folds != k)))[folds == k] for k in range(4)
    ]
    assert run.table("sweep")["cv"][0] == pytest.approx(np.mean(np.square(errors)), rel=1e-9)


def test_a_tables_columns_go_by_name_and_covariates_count_its_dropped_rows(tikho):
    site = np.array([*"abc"])[np.arange(M) % 3]
    table = pd.DataFrame({"g1": A[:, 0], "g2": A[:, 1], "age": A[:, 2], "site": site, "y": B[:, 0]})
    table.loc[5, "g1"] = np.nan
    table.to_csv(tikho.directory / "t.csv", index=False)
    pd.DataFrame(Z, columns=["pc1", "pc2"]).to_csv(tikho.directory / "z.csv", index=False)
    options = ["t.csv", "--target", "y", "--categorical", "site", "--drop-missing"]
    options += ["--covariates", "z.csv", "--alpha"]
    run = tikho.solve(*options, ALPHA, "--unpenalized", "site, a*", processes=2)
    design = np.c_[A[:, :3], site == "b", site == "c", Z, np.ones(M)]
    expected = ridge(design, B[:, 0], [1, 1], 1.0 * (np.arange(M) != 5))
    assert_allclose(np.r_[run.x, run.array("covariates")], expected[:-1], atol=1e-10)
    assert "unpenalised: age, site=b, site=c" in run.stdout
    tikho("predict", run.folder, "t.csv", "--drop-missing", "--covariates", "z.csv", "--out", "p.npy")
    predicted = np.where(np.arange(M) == 5, np.nan, design @ expected)
    assert_allclose(np.load(tikho.directory / "p.npy"), predicted, atol=1e-10)
    assert "features is called 'sex'" in tikho.refused(
        "solve", *options, 1, "--unpenalized", "sex", processes=2
    )
