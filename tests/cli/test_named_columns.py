"""Options that take a value for each row, from a column of the table."""

from __future__ import annotations

import numpy as np
import pandas as pd
import pytest
from conftest import Tikho
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge

SITES = np.array(["=1+1", "north, upper", "south"])
FIT = ("t.csv", "--target", "y", "--alpha", 2)


@pytest.fixture
def table(tikho: Tikho) -> pd.DataFrame:
    random = np.random.default_rng(0)
    u, v, noise = random.normal(size=(3, 45))
    columns = {"site": SITES[random.integers(3, size=45)], "u": u, "w": random.uniform(1, 3, 45), "v": v}
    frame = pd.DataFrame(columns | {"y": u - v + noise, "batch": random.choice([20, -3, 100], 45)})
    frame.to_csv(tikho.directory / "t.csv", index=False)
    return frame


@pytest.mark.parametrize(("option", "power", "processes"), [("--weights", 1, 1), ("--sigma", -2, 3)])
def test_named_columns_are_no_features(tikho: Tikho, table, option, power, processes):
    run = tikho.solve(*FIT, option, "w", "--row-groups", "site", "--drop", "batch", processes=processes)
    expected = Ridge(2).fit(table[["u", "v"]], table.y, sample_weight=table.w**power)
    assert_allclose(run.x, expected.coef_)
    groups = run.table("groups")
    assert list(groups.label) == ["'=1+1", *SITES[1:]]
    squares = (table.y - expected.predict(table[["u", "v"]])) ** 2
    assert_allclose(groups.error**2, squares.groupby(table.site).mean())

    table[["v", "u"]].to_csv(tikho.directory / "new.csv", index=False)
    for rows in "new.csv", "t.csv":
        tikho("predict", run.folder, rows, "--out", "p.npy", "--overwrite")
        assert_allclose(np.load(tikho.directory / "p.npy"), expected.predict(table[["u", "v"]]))


def test_columns_give_what_files_give_when_rows_are_dropped(tikho: Tikho, table):
    folds, groups = tikho.save(folds=table.site.factorize(sort=True)[0] * 1.0, groups=table.batch * 1.0)
    table.loc[[0, 30], "u"] = np.nan
    table.to_csv(tikho.directory / "t.csv", index=False)
    common = "t.csv", "--target", "y", "--drop-missing"
    named = tikho.solve(*common, "--folds", "site", "--row-groups", "batch", processes=2)
    filed = tikho.solve(*common, "--folds", folds, "--row-groups", groups, "--drop", "site,batch")
    assert_allclose(named.x, filed.x)
    assert_allclose(named.table("sweep").cv, filed.table("sweep").cv)
    assert_allclose(named.table("groups"), filed.table("groups"))


def test_a_column_may_serve_twice_and_stay_a_feature(tikho: Tikho, table):
    options = "--row-groups", "site", "--folds", "site", "--categorical", "site", "--features", "u,w"
    run = tikho.solve(*FIT, *options, "--weights", "w", processes=2)
    design = np.c_[table.site.to_numpy()[:, None] == SITES[1:], table.u, table.w]
    assert_allclose(run.x, Ridge(2).fit(design, table.y, sample_weight=table.w).coef_)
    assert list(run.table("groups").rows) == list(table.groupby("site").size())


def test_a_row_of_totals_is_pointed_out(tikho: Tikho, table):
    table.loc[45] = ["Total", *table.iloc[:, 1:].sum()]
    table.to_csv(tikho.directory / "t.csv", index=False)
    assert "if that row sums the others" in tikho.solve(*FIT, "--row-groups", "site").stdout


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--weights nothing", "has no column 'nothing' for --weights, and there is no such file"),
        ("--weights v", "both a file and a column"),
        ("--sigma y", "is a target"),
        ("--weights site", "is not a number"),
        ("--weights batch --categorical batch", "needs numbers"),
        ("--sigma batch", "not positive"),
    ],
)
def test_a_name_that_cannot_serve_is_refused(tikho: Tikho, table, options, message):
    np.savetxt(tikho.directory / "v", table.w)
    assert message in tikho.refused("solve", *FIT, "--drop", "site", *options.split(), processes=2)
