"""The lsqr and partial routes, through the program."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import pytest
from conftest import Tikho
from scipy.io import mmread


@pytest.mark.parametrize(
    ("name", "norm", "residual"),
    [("illc1033", 10302.315199, 0.7521578687), ("well1850", 16184.102514, 1.2781393464)],
)
def test_least_squares(tikho: Tikho, data: Path, name: str, norm: float, residual: float) -> None:
    files = data / f"lsq/{name}.mtx.gz", data / f"lsq/{name}_rhs1.mtx.gz"
    solution = tikho.solve(*files, "--method", "lsqr", "--alpha", 0).solution
    assert (solution["solution_norm"], solution["residual_norm"]) == pytest.approx((norm, residual), rel=1e-8)


def test_minimum_norm_at_rank_801_of_1034(tikho: Tikho, data: Path) -> None:
    A = mmread(data / "lsq/Maragal_4.mtx").toarray()
    b = np.random.default_rng(1).normal(size=len(A))
    x = tikho.solve(data / "lsq/Maragal_4.mtx", *tikho.save(b=b), "--method", "lsqr", "--alpha", 0).x
    expected = np.linalg.lstsq(A, b, rcond=1e-12)[0]
    assert np.linalg.norm(x - expected) <= 1e-6 * np.linalg.norm(expected)


def test_clustered_singular_values(tikho: Tikho, data: Path) -> None:
    files = data / "lsq/illc1033.mtx.gz", data / "lsq/illc1033_rhs1.mtx.gz"
    sigma = tikho.solve(*files, "--method", "partial", "--rank", 30).table("spectrum")["sigma"].to_numpy()
    assert sigma[0] == pytest.approx(2.144355, abs=1e-6)
    assert sigma[:30] == pytest.approx(np.linalg.svd(mmread(files[0]).toarray())[1][:30], rel=1e-12)


@pytest.mark.parametrize(
    ("problem", "size", "method", "processes"),
    [("tomo", 20, "lsqr", 3), ("blur:storage=free", 24, "lsqr", 1), ("gravity", 300, "partial", 2)],
)
def test_the_choice_is_as_good_as_the_dense_one(
    tikho: Tikho, problem: str, size: int, method: str, processes: int
) -> None:
    options = "--problem", problem, "--size", size, "--noise-level", 0.03
    dense = tikho.solve(*options, "--method", "svd").solution
    ours = tikho.solve(*options, "--method", method, processes=processes).solution
    assert ours["error"] <= 1.05 * dense["error"]
    assert ours["dof"] == pytest.approx(dense["dof"], rel=0.15)


@pytest.mark.parametrize(("alpha", "method"), [(1e-2, "lsqr"), (1e-10, "svd")])
def test_auto_leaves_an_iteration_that_is_too_slow(tikho: Tikho, alpha: float, method: str) -> None:
    options = "--problem", "blur", "--size", 48, "--alpha", alpha
    assert "lsqr" in tikho("solve", *options, "--dry-run").stdout
    automatic, exact = tikho.solve(*options), tikho.solve(*options, "--method", "svd")
    assert automatic.summary["method"] == method
    assert np.linalg.norm(automatic.x - exact.x) <= 1e-6 * np.linalg.norm(exact.x)


def test_quasi_optimality_looks_past_a_shallow_dip(tikho: Tikho) -> None:
    options = "--problem", "tomo", "--size", 48, "--select", "quasi", "--noise-level", 0.05
    dense, iterative = (tikho.solve(*options, "--method", m).solution["error"] for m in ("svd", "lsqr"))
    assert iterative <= 1.05 * dense < 0.3
