"""The lsqr and partial routes, through the program."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
from conftest import Tikho
from numpy.typing import NDArray
from scipy.io import mmread
from scipy.linalg import null_space

Array = NDArray[np.float64]


@pytest.mark.parametrize(
    ("name", "norm", "residual"),
    [("illc1033", 10302.315199, 0.7521578687), ("well1850", 16184.102514, 1.2781393464)],
)
def test_lsqr_matches_published_least_squares_norms(
    tikho: Tikho, data: Path, name: str, norm: float, residual: float
) -> None:
    files = data / f"lsq/{name}.mtx.gz", data / f"lsq/{name}_rhs1.mtx.gz"
    solution = tikho.solve(*files, "--method", "lsqr", "--alpha", 0).solution
    assert (solution["solution_norm"], solution["residual_norm"]) == pytest.approx((norm, residual), rel=1e-8)


def test_lsqr_gives_the_minimum_norm_solution_of_a_rank_deficient_matrix(tikho: Tikho, data: Path) -> None:
    A = mmread(data / "lsq/Maragal_4.mtx").toarray()
    b = np.random.default_rng(1).normal(size=len(A))
    x = tikho.solve(data / "lsq/Maragal_4.mtx", *tikho.save(b=b), "--method", "lsqr", "--alpha", 0).x
    expected = np.linalg.lstsq(A, b, rcond=1e-12)[0]
    assert np.linalg.norm(x - expected) <= 1e-6 * np.linalg.norm(expected)


def test_partial_resolves_clustered_singular_values(tikho: Tikho, data: Path) -> None:
    files = data / "lsq/illc1033.mtx.gz", data / "lsq/illc1033_rhs1.mtx.gz"
    sigma = tikho.solve(*files, "--method", "partial", "--rank", 30).table("spectrum")["sigma"].to_numpy()
    assert sigma[0] == pytest.approx(2.144355, abs=1e-6)
    assert sigma[:30] == pytest.approx(np.linalg.svd(mmread(files[0]).toarray())[1][:30], rel=1e-12)


@pytest.mark.parametrize(
    ("problem", "size", "method", "processes"),
    [
        ("tomo", 20, "lsqr", 3),
        ("tomo", 24, "lsqr", 3),
        ("blur:storage=free", 24, "lsqr", 1),
        ("blur:storage=free", 32, "lsqr", 1),
        ("gravity", 300, "partial", 2),
    ],
)
def test_the_choice_is_as_good_as_the_dense_one(
    tikho: Tikho, problem: str, size: int, method: str, processes: int
) -> None:
    options = "--problem", problem, "--size", size, "--noise-level", 0.03
    dense = tikho.solve(*options, "--method", "svd").solution
    ours = tikho.solve(*options, "--method", method, processes=processes).solution
    assert ours["error"] <= 1.05 * dense["error"]
    assert ours["dof"] == pytest.approx(dense["dof"], rel=0.15)


@pytest.mark.parametrize(("alpha", "method"), [(1e-2, "lsqr"), (1e-10, "factor"), (1e-18, "svd")])
def test_auto_falls_back_to_a_direct_method_when_lsqr_is_slow(
    tikho: Tikho, alpha: float, method: str
) -> None:
    options = "--problem", "blur", "--size", 48, "--alpha", alpha
    assert "lsqr" in tikho("solve", *options, "--dry-run").stdout
    automatic, exact = tikho.solve(*options), tikho.solve(*options, "--method", "svd")
    assert automatic.summary["method"] == method
    assert np.linalg.norm(automatic.x - exact.x) <= 1e-6 * np.linalg.norm(exact.x)


def test_quasi_optimality_passes_a_shallow_local_minimum(tikho: Tikho) -> None:
    options = "--problem", "tomo", "--size", 48, "--select", "quasi", "--noise-level", 0.05
    dense, iterative = (tikho.solve(*options, "--method", m).solution["error"] for m in ("svd", "lsqr"))
    assert iterative <= 1.05 * dense < 0.3


# Columns and rows of very different sizes.


def regression(m: int, n: int, seed: int = 0) -> tuple[Array, Array]:
    rng = np.random.default_rng(seed)
    A = rng.normal(size=(m, n))
    return A, A @ rng.normal(size=n) + 0.1 * rng.normal(size=m)


def column_sizes(kind: str, n: int) -> Array:
    return {
        "large": np.r_[1e15, np.ones(n - 1)],
        "small": np.r_[np.ones(n - 2), 1e-15, 1e-11],
        "geometric": np.logspace(-8, 8, n),
    }[kind]


def augmented_matrix(A: Array, alpha: float, penalty: str) -> Array:
    order = {"identity": 0, "diff1": 1, "diff2": 2}[penalty]
    return np.vstack([A, np.sqrt(alpha) * np.diff(np.eye(A.shape[1]), order, axis=0)])


def assert_solves(x: Array, stack: Array, b: Array) -> None:
    """Against LAPACK on unit columns, in the plain norm and relative to each column."""
    norms = np.linalg.norm(stack, axis=0)
    y = np.linalg.lstsq(stack / norms, np.r_[b, np.zeros(len(stack) - len(b))], rcond=None)[0]
    assert np.linalg.norm(x * norms - y) <= 1e-6 * np.linalg.norm(y)
    assert np.linalg.norm(x - y / norms) <= 1e-6 * np.linalg.norm(y / norms)


@pytest.mark.parametrize(
    ("kind", "penalty", "alpha", "processes"),
    [
        ("large", "identity", 1, 1),
        ("large", "diff1", 1, 2),
        ("large", "diff2", 1e3, 1),
        ("small", "identity", 0, 3),
        ("small", "diff1", 1e-24, 1),
        ("geometric", "identity", 1e-6, 4),
        ("geometric", "diff1", 0, 1),
    ],
)
def test_lsqr_matches_lapack_on_badly_scaled_columns(
    tikho: Tikho, kind: str, penalty: str, alpha: float, processes: int
) -> None:
    A, b = regression(300, 60)
    options = "--method", "lsqr", "--alpha", alpha, "--penalty", penalty, "--intercept"
    A = (A + 50) * column_sizes(kind, 60)
    run = tikho.solve(*tikho.save(A=A, b=b), *options, processes=processes)
    assert_solves(run.x, augmented_matrix(A - A.mean(axis=0), alpha, penalty), b - b.mean())
    assert run.summary["iterations"] < 400


def test_every_alpha_of_a_path_matches_lapack_on_graded_columns(tikho: Tikho) -> None:
    A, b = regression(100, 20)
    A *= column_sizes("geometric", 20)
    alphas = [1e18, 1e8, 1, 1e-12, 0]
    options = "--method", "lsqr", "--alpha", ",".join(map(str, alphas)), "--select", "none", "--save-path"
    run = tikho.solve(*tikho.save(A=A, b=b), *options)
    assert run.table("sweep")["converged"].all()
    for alpha, x in zip(alphas, run.array("path"), strict=True):
        assert_solves(x, augmented_matrix(A, alpha, "identity"), b)


def groups_and_times(tikho: Tikho, m: int, groups: int) -> tuple[list[Path], Array, Array]:
    """Indicator columns beside a time in milliseconds. Gives the files, and the dense A and b centred."""
    rng = np.random.default_rng(2)
    group, z = np.arange(m) % groups, rng.random(m)
    A = np.c_[np.eye(groups)[group], 1.7e12 + 3e10 * z]
    b = rng.normal(size=groups)[group] + 2 * z + 0.1 * rng.normal(size=m)
    sp.save_npz(tikho.directory / "A.npz", sp.csr_matrix(A))
    return [tikho.directory / "A.npz", *tikho.save(b=b)], A - A.mean(axis=0), b - b.mean()


@pytest.mark.parametrize("rule", ["auto", "cv", "discrepancy", "lcurve"])
def test_alpha_is_chosen_below_the_spectral_gap_of_a_timestamp_column(tikho: Tikho, rule: str) -> None:
    files, A, b = groups_and_times(tikho, 600, 100)
    noise = ("--noise-std", 0.1) if rule == "discrepancy" else ()
    run = tikho.solve(*files, "--method", "lsqr", "--intercept", "--select", rule, *noise, processes=2)
    assert_solves(run.x, augmented_matrix(A, run.solution["alpha"], "identity"), b)
    assert np.std(A @ run.x - b) < 0.15


@pytest.mark.parametrize("alpha", [0, 1e-14])
def test_minimum_norm_survives_equilibration(tikho: Tikho, alpha: float) -> None:
    """With an intercept the indicators share a null vector, and here they differ in norm."""
    rng = np.random.default_rng(3)
    group = np.minimum(rng.geometric(0.2, 400), 12) - 1
    A, b = np.c_[np.eye(12)[group], 1e14 * rng.normal(size=400)], rng.normal(size=400)
    x = tikho.solve(*tikho.save(A=A, b=b), "--method", "lsqr", "--intercept", "--alpha", alpha).x
    units = np.r_[np.ones(12), 1e14]
    expected = np.linalg.lstsq((A - A.mean(axis=0)) / units, b - b.mean(), rcond=1e-10)[0]
    assert np.linalg.norm(x * units - expected) <= 1e-6 * np.linalg.norm(expected)


def test_unconverged_minimum_norm_solution_is_reported(tikho: Tikho) -> None:
    A, b = regression(10, 30)
    files = tikho.save(A=A * column_sizes("geometric", 30), b=b)
    assert "not_converged" in tikho.solve(*files, "--method", "lsqr", "--alpha", 0, status=3).warnings


@pytest.mark.parametrize("method", ["lsqr", "partial"])
def test_the_search_finds_a_small_column_that_holds_signal(tikho: Tikho, method: str) -> None:
    A, b = regression(400, 40)
    b += 3 * A[:, -1]
    A[:, -1] *= 1e-12
    x = tikho.solve(*tikho.save(A=A, b=b), "--method", method, "--select", "gcv").x
    assert np.std(A @ x - b) < 0.11


def test_small_columns_without_signal_keep_one_krylov_space(tikho: Tikho) -> None:
    rng = np.random.default_rng(5)
    A = rng.normal(size=(400, 40)) * np.logspace(0, -3, 40)
    b = A @ rng.normal(size=40) + rng.normal(size=400)
    run = tikho.solve(*tikho.save(A=np.c_[A, 1e-12 * rng.normal(size=(400, 5))], b=b), "--method", "lsqr")
    assert run.summary["rule"] == "decay"
    assert np.abs(run.x).max() < 10


def test_ritz_values_that_sum_much_noise_are_not_taken_for_a_trend(tikho: Tikho) -> None:
    run = tikho.solve("--problem", "tomo", "--size", 64, "--method", "lsqr", "--max-iter", 600)
    assert run.solution["alpha"] > 0.1


def test_reml_reports_that_it_cannot_cross_a_spectral_gap(tikho: Tikho) -> None:
    A, b = regression(200, 20)
    files = tikho.save(A=A * column_sizes("large", 20), b=b)
    assert "not_converged" in tikho.solve(*files, "--method", "lsqr", "--select", "reml", status=3).warnings


@pytest.mark.parametrize(
    ("constraints", "penalty", "weighted", "processes"),
    [("sum", "identity", True, 1), ("values", "diff1", True, 3), ("random", "identity", False, 2)],
)
def test_heavily_weighted_rows_act_as_equality_constraints(
    tikho: Tikho, constraints: str, penalty: str, weighted: bool, processes: int
) -> None:
    A, b = regression(300, 80)
    C = {"sum": np.ones((1, 80)), "values": np.eye(80)[::4], "random": regression(5, 80, 1)[0]}[constraints]
    d, weights = np.arange(1.0, len(C) + 1), np.r_[np.ones(300), np.full(len(C), 1e30)]
    factors = np.ones(len(weights)) if weighted else np.sqrt(weights)
    *files, w = tikho.save(A=np.r_[A, C] * factors[:, None], b=np.r_[b, d] * factors, w=weights)
    options = "--method", "lsqr", "--alpha", 2, "--penalty", penalty, *(("--weights", w) if weighted else ())
    run = tikho.solve(*files, *options, processes=processes)

    stack, free, particular = augmented_matrix(A, 2, penalty), null_space(C), np.linalg.pinv(C) @ d
    rest = np.r_[b, np.zeros(len(stack) - 300)] - stack @ particular
    expected = particular + free @ np.linalg.lstsq(stack @ free, rest, rcond=None)[0]
    assert np.linalg.norm(run.x - expected) <= 1e-6 * np.linalg.norm(expected)
    assert run.summary["iterations"] < 1000


def test_lsqr_gives_up_early_on_weights_over_many_decades(tikho: Tikho) -> None:
    A, b = regression(150, 120)
    *files, w = tikho.save(A=A, b=b, w=np.logspace(0, 30, 150))
    run = tikho.solve(*files, "--weights", w, "--method", "lsqr", "--alpha", 1, status=3)
    assert run.summary["iterations"] < 30000


def test_error_bars_and_recovery_are_exact_on_graded_columns(tikho: Tikho) -> None:
    A, b = regression(80, 20)
    sizes = column_sizes("geometric", 20)
    *files, model = tikho.save(A=A * sizes, b=b, model=1 / sizes)
    options = "--method", "lsqr", "--alpha", 1, "--noise-std", 1, "--uncertainty", "--recover", model
    run = tikho.solve(*files, *options)
    stack = augmented_matrix(A * sizes, 1, "identity")
    norms = np.linalg.norm(stack, axis=0)
    inverse = np.linalg.inv((stack / norms).T @ (stack / norms))
    assert run.array("x_std") * norms == pytest.approx(np.sqrt(inverse.diagonal()), rel=1e-5)
    assert run.array("resolution") == pytest.approx(1 - inverse.diagonal() / norms**2, abs=1e-5)
    assert_solves(run.array("recovered"), stack, A.sum(axis=1))


def test_partial_truncates_correctly_beside_a_huge_column(tikho: Tikho) -> None:
    """The large column is a singular direction of its own, and the rest are those of what it leaves."""
    A, b = regression(300, 60)
    sizes = column_sizes("large", 60)
    x = tikho.solve(*tikho.save(A=A * sizes, b=b), "--method", "partial", "--rank", 6).x
    first = A[:, 0] / np.linalg.norm(A[:, 0])
    U, sigma, Vt = np.linalg.svd(A[:, 1:] - np.outer(first, first @ A[:, 1:]), full_matrices=False)
    rest = Vt[:5].T @ (U[:, :5].T @ b / sigma[:5])
    expected = np.r_[first @ (b - A[:, 1:] @ rest) / np.linalg.norm(A[:, 0]), rest]
    assert np.linalg.norm(x * sizes - expected) <= 1e-6 * np.linalg.norm(expected)


def test_partial_reports_what_it_cannot_resolve(tikho: Tikho) -> None:
    files, _, _ = groups_and_times(tikho, 3000, 1000)
    options = "--intercept", "--method", "partial", "--rank", 3, "--memory", "20M"
    assert "not_converged" in tikho.solve(*files, *options, status=3).warnings
