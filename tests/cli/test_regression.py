"""Regressions against scikit-learn and published figures, and `tikho predict`."""

from __future__ import annotations

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from conftest import Tikho
from numpy.testing import assert_allclose
from sklearn.datasets import dump_svmlight_file
from sklearn.linear_model import Ridge
from sklearn.metrics import r2_score


def printed_scores(stdout: str, name: str) -> list[float]:
    return [float(value) for value in re.findall(rf"\b{name} ([-+.\de]+)", stdout)]


@pytest.mark.parametrize("method", ["svd", "gram", "partial", "lsqr"])
@pytest.mark.parametrize(
    ("sparse", "intercept", "weighted", "processes"),
    [(False, False, False, 1), (False, True, True, 2), (True, True, False, 1), (True, False, True, 1)],
)
def test_every_method_matches_scikit_learn_ridge(
    tikho: Tikho, method: str, sparse: bool, intercept: bool, weighted: bool, processes: int
) -> None:
    random = np.random.default_rng(2)
    A = (3 + random.normal(size=(90, 14))) * (random.random((90, 14)) < 0.4)
    B = A @ random.normal(size=(14, 2)) + 5 + random.normal(size=(90, 2))
    weights = random.random(90) * (np.arange(90) % 7 > 0)
    files = tikho.save(A=A, B=B, w=weights)
    scipy.sparse.save_npz(tikho.directory / "A.npz", scipy.sparse.csr_matrix(A))
    options = ["--intercept"] * intercept + ["--weights", "w.npy"] * weighted
    options += ["--tol", "1e-10"] * (method in ("partial", "lsqr"))
    matrix = "A.npz" if sparse else files[0]
    run = tikho.solve(matrix, files[1], "--alpha", 2.5, "--method", method, *options, processes=processes)
    ridge = Ridge(alpha=2.5, fit_intercept=intercept, solver="svd").fit(A, B, weights if weighted else None)
    assert run.summary["method"] == method
    assert_allclose(run.x, ridge.coef_.T, atol=1e-8)
    assert_allclose(run.array("residual"), B - ridge.predict(A), atol=1e-7)
    if intercept:
        assert_allclose(run.array("intercept"), ridge.intercept_, atol=1e-7)


def test_hitters_as_in_the_islp_lab(tikho: Tikho, data: Path) -> None:
    table = [data / "regression/Hitters.csv", "--target", "Salary", "--categorical", "*League,Division"]
    assert "--drop-missing" in tikho.refused("solve", *table)
    alphas = f"{263 * 0.24374766133488554!r},{263 * 25.53538897200662!r}"
    run = tikho.solve(*table, "--drop-missing", "--standardize", "--alpha", alphas, processes=2)
    assert (run.summary["m"], run.summary["n"]) == (263, 19)
    norms = run.table("sweep").sort_values("alpha").solution_norm
    assert_allclose(norms, [160.42371017725824, 24.170617201443783], rtol=1e-6)
    assert "AtBat, Hits" in run.stdout and "League=N" in run.stdout


def test_prostate_as_in_the_elements_of_statistical_learning(tikho: Tikho, data: Path) -> None:
    table = pd.read_csv(data / "regression/prostate.csv", index_col="id")
    train, features = table.pop("train") == "T", table.columns[:8]
    table[features] = (table[features] - table[features].mean()) / table[features].std()
    table[train].to_csv(tikho.directory / "train.csv", index=False)
    table[~train].to_csv(tikho.directory / "test.csv", index=False)
    fit = ["train.csv", "--target", "lpsa", "--holdout", "test.csv"]

    plain = tikho.solve(*fit, "--alpha", 0)
    coefficients = plain.table("coefficients")
    assert list(coefficients.name) == ["(intercept)", *features]
    published = [2.465, 0.680, 0.263, -0.141, 0.210, 0.305, -0.288, -0.021, 0.267]
    assert_allclose(coefficients.value, published, atol=5e-4)
    assert_allclose(plain.table("sweep").holdout, 0.521, atol=5e-4)
    assert_allclose(
        printed_scores(tikho("predict", plain.folder, "test.csv", "--out", "p.csv").stdout, "MSE"),
        [0.521],
        atol=5e-4,
    )

    ridge = tikho.solve(*fit, "--alpha", 24)
    assert_allclose(ridge.x, Ridge(alpha=24).fit(table[train][features], table[train].lpsa).coef_, atol=1e-12)
    thousandths = [420, 238, -46, 162, 227, 0, 40, 133]  # as printed, and good to 2
    assert_allclose(np.round(1000 * ridge.x), thousandths, atol=2)
    assert_allclose(ridge.solution["dof"], 5 + 1, atol=0.01)


def test_principal_component_regression_on_gasoline_matches_published_r2(tikho: Tikho, data: Path) -> None:
    file = data / "regression/gasoline.csv"
    sweep = tikho.solve(file, "--target", "octane", "--rank", "1:4", processes=2).table("sweep")
    explained = 1 - sweep.sort_values("rank").residual_norm ** 2 / (60 * pd.read_csv(file).octane.var(ddof=0))
    assert_allclose(explained, [0.190, 0.196, 0.465, 0.977], atol=5e-4)


def test_gcv_on_longley_counts_the_intercept(tikho: Tikho, data: Path) -> None:
    rows = np.loadtxt(data / "nist/Longley.dat", skiprows=60)
    files = tikho.save(A=np.delete(rows, 1, axis=1), b=rows[:, 1])
    grid = ",".join(f"{k}e-4" for k in range(1001))
    run = tikho.solve(*files, "--intercept", "--standardize", "--alpha", grid, "--select", "gcv")
    assert run.solution["alpha"] == 0.0067


@pytest.mark.parametrize(
    ("name", "powers", "householder_digits"),
    [
        ("Filip", range(11), 7.8),
        ("Pontius", range(3), 12.4),
        ("Wampler1", range(6), 9.6),
        ("NoInt1", range(1, 2), 14.7),
        ("Longley", None, 10.9),
    ],
)
def test_nist_within_a_digit_of_householder_qr(
    tikho: Tikho, data: Path, name: str, powers: range | None, householder_digits: float
) -> None:
    file = data / f"nist/{name}.dat"
    rows = np.loadtxt(file, skiprows=60)
    certified = [float(value) for value in re.findall(r"^\s+B\d+\s+(\S+)", file.read_text(), re.MULTILINE)]
    A = rows[:, 1:] ** np.array(powers) if powers else np.c_[np.ones(len(rows)), rows[:, 1:]]
    run = tikho.solve(*tikho.save(A=A, b=rows[:, 0]), "--alpha", 0)
    assert_allclose(run.x, certified, rtol=10 ** (1 - householder_digits))


def test_predict_matches_columns_by_name_and_keeps_rows_in_place(tikho: Tikho) -> None:
    random = np.random.default_rng(3)
    table = pd.DataFrame(random.normal(size=(50, 4)), columns=["u", "v", "y", "z"])
    table["kind"] = random.choice(["a", "b", "c"], 50)
    design = pd.get_dummies(table[["u", "v", "kind"]], drop_first=True).to_numpy(float)
    table.loc[[0, 17, 39, 44], "v"] = np.nan
    table[:40].to_csv(tikho.directory / "train.csv", index=False)
    table[40:][["z", "kind", "v", "y", "u"]].to_csv(tikho.directory / "new.csv", index=False)
    weights = random.random(40)
    options = [
        "--target",
        "y,z",
        "--categorical",
        "kind",
        "--drop-missing",
        "--weights",
        *tikho.save(w=weights),
    ]
    run = tikho.solve("train.csv", *options, "--alpha", 1, processes=3)
    done = tikho("predict", run.folder, "new.csv", "--drop-missing", "--out", "p.csv", processes=3)

    kept, Y = table.v.notna().to_numpy(), table[["y", "z"]].to_numpy()
    fit = np.flatnonzero(kept[:40])
    expected = Ridge(alpha=1).fit(design[fit], Y[fit], weights[fit]).predict(design[40:])
    expected[~kept[40:]] = np.nan
    assert_allclose(pd.read_csv(tikho.directory / "p.csv")[["y", "z"]], expected)
    explained = r2_score(Y[40:][kept[40:]], expected[kept[40:]], multioutput="raw_values")
    assert_allclose(printed_scores(done.stdout, "R2"), explained, rtol=1e-6)

    table[["u", "kind"]].to_csv(tikho.directory / "narrow.csv", index=False)
    assert re.search(r"\bv\b", tikho.refused("predict", run.folder, "narrow.csv", "--out", "q.csv"))


def test_predict_has_the_intercepts_of_every_target(tikho: Tikho) -> None:
    random = np.random.default_rng(4)
    A, B, new = random.normal(size=(30, 5)), random.normal(size=(30, 120)), random.normal(size=(7, 5))
    files = tikho.save(A=A, B=B, new=new, wide=np.ones((7, 6)))
    run = tikho.solve(*files[:2], "--intercept", "--alpha", 1)
    tikho("predict", run.folder, files[2], "--out", "p.npy", processes=2)
    assert_allclose(np.load(tikho.directory / "p.npy"), Ridge(alpha=1).fit(A, B).predict(new))
    assert "--overwrite" in tikho.refused("predict", run.folder, files[2], "--out", "p.npy")
    assert "6 columns" in tikho.refused("predict", run.folder, files[3], "--out", "q.npy")


def test_predict_reads_svmlight_in_the_columns_of_the_run(tikho: Tikho) -> None:
    random = np.random.default_rng(5)
    A, b = random.normal(size=(40, 6)), random.normal(size=40)
    A[30:, [0, -1]] = 0  # the new rows alone tell neither the index base nor the width
    dump_svmlight_file(A[:30], b[:30], str(tikho.directory / "train.txt"), zero_based=True)
    dump_svmlight_file(A[30:], b[30:], str(tikho.directory / "new.txt"), zero_based=True)
    run = tikho.solve("train.txt", "--alpha", 1)
    tikho("predict", run.folder, "new.txt", "--out", "p.npy")
    assert_allclose(np.load(tikho.directory / "p.npy"), Ridge(alpha=1).fit(A[:30], b[:30]).predict(A[30:]))
