"""Categorical columns with many levels are stored sparse, and give scikit-learn's ridge on their encoding."""

from __future__ import annotations

import json
from typing import Any

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from conftest import Tikho
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge
from sklearn.preprocessing import OneHotEncoder, StandardScaler

FIT = ("--target", "rating", "--categorical", "user,item")


def ratings(rows: int, users: int, items: int) -> pd.DataFrame:
    """Users have names and items have numbers, which sort differently. Each occurs in the first rows."""
    random = np.random.default_rng(rows)
    user, item = (np.r_[random.permutation(k), random.integers(k, size=rows - k)] for k in (users, items))
    age = random.integers(4, size=rows) / 2
    rating = (
        random.normal(size=users)[user] + random.normal(size=items)[item] + age + random.normal(size=rows)
    )
    return pd.DataFrame({"user": [f"u{k}" for k in user], "age": age, "item": item, "rating": rating})


def encode(fitted: pd.DataFrame, rows: pd.DataFrame) -> tuple[Any, list[str]]:
    user, item = (OneHotEncoder(drop="first").fit(fitted[[column]]) for column in ("user", "item"))
    A = scipy.sparse.hstack([user.transform(rows[["user"]]), rows[["age"]], item.transform(rows[["item"]])])
    names = [*(f"user={k}" for k in user.categories_[0][1:]), "age"]
    return A.tocsr(), names + [f"item={k}" for k in item.categories_[0][1:]]


def ridge(A: Any, b: Any, alpha: float) -> Any:
    return Ridge(alpha, solver="lsqr", tol=1e-13, max_iter=10_000).fit(A, b)


@pytest.mark.parametrize(("processes", "users"), [(1, 12_000), (2, 900), (3, 12_000), (4, 900)])
def test_fit_and_prediction_equal_those_on_a_one_hot_encoding(
    tikho: Tikho, processes: int, users: int
) -> None:
    table = ratings(30_000, users, 300)
    new = table.sample(500, random_state=1).assign(item=table.item[:500].to_numpy())
    table.to_csv(tikho.directory / "ratings.csv", index=False)
    new[new.columns[::-1]].to_csv(tikho.directory / "new.csv", index=False)
    run = tikho.solve("ratings.csv", *FIT, "--alpha", 2, "--tol", 1e-9, processes=processes)
    A, names = encode(table, table)
    expected = ridge(A, table.rating, 2)
    assert f"30000 x {len(names)}, sparse" in run.stdout
    assert list(run.table("coefficients").name) == ["(intercept)", *names]
    assert_allclose(run.table("coefficients").value, np.r_[expected.intercept_, expected.coef_], atol=1e-6)
    tikho("predict", run.folder, "new.csv", "--out", "p.npy", processes=5 - processes)
    assert_allclose(np.load(tikho.directory / "p.npy"), expected.predict(encode(table, new)[0]), atol=1e-6)

    features = run.summary["table"]["features"]
    if users > 10_000:
        assert features[0] == {"column": "user", "levels": sorted(set(table.user))}
        assert (run.folder / "summary.json").stat().st_size < 30 * len(names)
    else:
        assert features[0] == {"name": "user=u1", "column": "user", "level": "u1", "baseline": "u0"}
    assert (run.folder / "report.html").stat().st_size < 200_000


@pytest.mark.parametrize("processes", [1, 3])
def test_holdout_standardising_and_missing_values(tikho: Tikho, processes: int) -> None:
    table = ratings(24_000, 700, 200)
    table.loc[1000::17, "user"] = None
    table.loc[1001::29, "rating"] = np.nan
    table[:20_000].to_csv(tikho.directory / "fit.csv.gz", index=False)
    table[20_000:].to_csv(tikho.directory / "held.csv", index=False)
    weights = np.random.default_rng(0).integers(1, 3, 20_000)
    options = ("fit.csv.gz", *FIT, "--holdout", "held.csv", "--standardize", "--drop-missing", "--tol", 1e-9)
    alphas = [10, 1000, 100_000]
    options += ("--alpha", ",".join(map(str, alphas)), "--weights", *tikho.save(w=weights))
    run = tikho.solve(*options, processes=processes)

    fitted, held = table[:20_000].dropna(), table[20_000:].dropna()
    A, H, w = encode(fitted, fitted)[0], encode(fitted, held)[0], weights[fitted.index]
    scaler = StandardScaler(with_mean=False).fit(A, sample_weight=w)
    models = [
        Ridge(alpha, solver="lsqr", tol=1e-13).fit(scaler.transform(A), fitted.rating, w) for alpha in alphas
    ]
    errors = [np.mean((model.predict(scaler.transform(H)) - held.rating) ** 2) for model in models]
    assert_allclose(run.table("sweep").holdout, errors, rtol=1e-6)
    assert_allclose(run.x, models[np.argmin(errors)].coef_ / scaler.scale_, atol=1e-6)
    size = f"{A.shape[0]} x {A.shape[1]}, sparse"
    assert size in run.stdout and size in tikho("solve", *options, "--dry-run", processes=processes).stdout


def test_a_small_table_stays_dense(tikho: Tikho) -> None:
    ratings(2000, 200, 100).to_csv(tikho.directory / "ratings.csv", index=False)
    assert "2000 x 299, dense" in tikho("solve", "ratings.csv", *FIT, "--dry-run").stdout


def test_a_summary_whose_levels_are_damaged_is_refused(tikho: Tikho) -> None:
    ratings(200, 20, 10).to_csv(tikho.directory / "ratings.csv", index=False)
    run = tikho.solve("ratings.csv", *FIT)
    summary = run.summary
    del summary["table"]["features"][3]
    (run.folder / "summary.json").write_text(json.dumps(summary))
    assert "damaged" in tikho.refused("predict", run.folder, "ratings.csv", "--out", "p.npy")


@pytest.mark.parametrize(
    "other", ["são paulo", "São Paulo.", "SãoPaulo", "Sa\u0303o Paulo", "\uff33ão Paulo"]
)
def test_labels_that_look_alike_are_pointed_out(tikho: Tikho, other: str) -> None:
    def notes(*labels: str) -> str:
        rows = "".join(f"{label},{k}\n" for k, label in enumerate(2 * labels))
        (tikho.directory / "t.csv").write_text("site,y\n" + rows, encoding="utf-8")
        return tikho.solve("t.csv", "--target", "y", "--categorical", "site").summary["notes"] or ""

    distinct = ("São Paulo", "A+", "A-", "1.5", "15", "北京", "上海")
    assert not notes(*distinct)
    noted = notes(*distinct, other)
    assert "'São Paulo'" in noted and f"'{other}'" in noted


@pytest.mark.parametrize("processes", [1, 4])
def test_line_ends_in_the_labels_of_one_shard_bring_no_false_levels(tikho: Tikho, processes: int) -> None:
    plain, broken = "a,1\n" * 30_000, '"b\nc,1\nd",4\n' * 30_000
    for k, rows in enumerate([plain, "a,1\n" * 300 + broken]):
        (tikho.directory / f"t{k}.csv").write_text("site,y\n" + rows)
    run = tikho.solve("t?.csv", "--target", "y", "--categorical", "site", "--alpha", 0, processes=processes)
    assert list(run.table("coefficients").name) == ["(intercept)", "site=b c,1 d"]
    assert_allclose(run.table("coefficients").value, [1, 3], rtol=1e-10)
