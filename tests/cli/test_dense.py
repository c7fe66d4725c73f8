"""The dense routes behind weights and an intercept, and on public matrices."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import pytest
import scipy.io
from conftest import Tikho
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge


@pytest.mark.parametrize(
    ("name", "rows", "largest", "least", "rank"),
    [
        ("illc1033.mtx.gz", 1033, 2.144355, 1.135292e-4, 320),
        ("well1850.mtx.gz", 1850, 1.794328, 1.611968e-2, 712),
        ("ash219.mtx", 219, 3.484572, 1.151979, 85),
        ("lp_share1b.mtx", 117, 2284.656, 2.185595e-2, 117),
        ("Maragal_4.mtx", 1964, 9.488473, None, 801),
    ],
)
def test_singular_values_and_rank_match_published_figures(
    tikho: Tikho, data: Path, name: str, rows: int, largest: float, least: float | None, rank: int
) -> None:
    run = tikho.solve(data / "lsq" / name, *tikho.save(b=np.ones(rows)), "--method", "svd", "--alpha", 0)
    sigma = run.table("spectrum")["sigma"].to_numpy()
    assert len(sigma) == rank
    assert sigma[0] == pytest.approx(largest, rel=1e-6)
    assert least is None or sigma[-1] == pytest.approx(least, rel=1e-6)


def test_mcca_has_full_rank_once_its_columns_are_scaled(tikho: Tikho, data: Path) -> None:
    A = scipy.io.loadmat(data / "lsq/mcca.mat")["Problem"]["A"][0, 0].toarray()
    scales = np.linalg.norm(A, axis=0)
    run = tikho.solve(*tikho.save(A=A, b=A @ (1 / scales)), "--alpha", 0, processes=2)
    assert run.solution["dof"] == 180
    assert_allclose(run.x * scales, 1, rtol=1e-6)


@pytest.mark.parametrize(("m", "n", "method"), [(90, 12, "gram"), (14, 60, "gram"), (20, 16, "svd")])
def test_leave_one_out_with_weights_and_an_intercept_equals_refits(
    tikho: Tikho, m: int, n: int, method: str
) -> None:
    rng = np.random.default_rng(m)
    A, b, w = rng.standard_normal((m, n)) + 3, rng.standard_normal(m), rng.uniform(0.5, 2, m)
    A[:, 0] = np.arange(m) == 2  # a row of leverage 1
    w[5] = 0
    files, alphas = tikho.save(A=A, b=b, w=w), [1e-7, 1]
    options = ["--weights", files[2], "--intercept", "--select", "loo", "--alpha", "1e-7,1"]
    run = tikho.solve(*files[:2], *options, "--method", method, processes=2)
    assert run.summary["method"] == method

    def squared_error(alpha: float, i: int) -> float:
        kept = (np.arange(m) != i) & (w > 0)
        model = Ridge(alpha, solver="svd").fit(A[kept], b[kept], w[kept])
        return float(model.predict(A[[i]])[0] - b[i]) ** 2

    expected = [np.average([squared_error(alpha, i) for i in range(m)], weights=w) for alpha in alphas]
    assert_allclose(run.table("sweep").sort_values("alpha")["loo"], expected, rtol=1e-7)
    assert_allclose(run.x, Ridge(run.solution["alpha"], solver="svd").fit(A, b, w).coef_, atol=1e-9)


@pytest.mark.parametrize(("condition", "method"), [(1e2, "gram"), (1e8, "svd")])
def test_auto_takes_gram_only_for_a_well_conditioned_matrix(
    tikho: Tikho, condition: float, method: str
) -> None:
    rng = np.random.default_rng(1)
    rotation = np.linalg.qr(rng.standard_normal((250, 250)))[0]
    A = rng.standard_normal((24000, 250)) @ (np.geomspace(1, 1 / condition, 250)[:, None] * rotation)
    run = tikho.solve(*tikho.save(A=A, b=A.sum(axis=1)), "--alpha", 0)
    assert run.summary["method"] == method
    assert_allclose(run.x, 1, rtol=1e-14 * condition)
