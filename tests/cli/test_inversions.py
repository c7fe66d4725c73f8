"""Test problems and real inversions, against saved matrices, published figures and SciPy."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import pytest
import scipy.sparse
from conftest import Tikho
from numpy.testing import assert_allclose
from scipy.io import loadmat
from scipy.optimize import lsq_linear, nnls
from scipy.sparse import issparse


@pytest.mark.parametrize("name", ["shaw", "baart", "foxgood", "gravity", "heat", "i_laplace"])
def test_problems_match_regularization_tools(tikho: Tikho, data: Path, name: str) -> None:
    file = data / f"inverse/regtools/{name}_100.mat"
    saved = loadmat(file, squeeze_me=True, struct_as_record=False)["Problem"]
    A = saved.A.toarray() if issparse(saved.A) else saved.A
    tikho("generate", name, "--size", 100, "--out", "made")
    assert_allclose(np.load(tikho.directory / "made/A.npy"), A, rtol=0, atol=1e-11 * abs(A).max())
    assert_allclose(np.load(tikho.directory / "made/x_true.npy"), saved.x, rtol=0, atol=1e-12)


def test_australia_matches_reference_norms_at_the_authors_alpha(tikho: Tikho, data: Path) -> None:
    A, b, L = (data / "inverse/australia" / name for name in ("A.npz", "b.npy", "L.npz"))
    run = tikho.solve(A, b, "--penalty", L, "--alpha", 0.000225, processes=2)
    assert run.solution["residual_norm"] == pytest.approx(1.056802e-3, abs=1e-9)
    assert run.solution["solution_norm"] == pytest.approx(3.652860e-2, abs=1e-8)
    assert "untouched" in run.warnings
    assert "4801" in run.stdout


def test_isttok_frames_are_non_negative_and_do_not_interpolate(tikho: Tikho, data: Path) -> None:
    projections = data / "inverse/isttok/projections.npy"
    A, B = np.load(projections).reshape(32, -1), np.load(data / "inverse/isttok/signals_data.npy")[:, ::12]
    run = tikho.solve(projections, *tikho.save(B=B), "--penalty", "diff1", "--lower", 0, processes=2)
    chosen = run.table("targets")
    assert chosen.converged.all()
    plasma = np.linalg.norm(B, axis=0) > 0.2
    assert chosen.dof[plasma].max() < 25  # A has rank 27
    step = np.diff(np.eye(15), axis=0)
    L = np.vstack([np.kron(step, np.eye(15)), np.kron(np.eye(15), step)])
    for frame in np.flatnonzero(plasma)[::3]:
        stack = np.vstack([A, np.sqrt(chosen.alpha[frame]) * L])
        expected = nnls(stack, np.concatenate([B[:, frame], np.zeros(len(L))]))[0]
        assert np.linalg.norm(run.x[:, frame] - expected) <= 1e-6 * np.linalg.norm(expected)


@pytest.mark.parametrize(("method", "processes"), [("svd", 1), ("lsqr", 3)])
def test_a_bounded_path_matches_scipy(tikho: Tikho, method: str, processes: int) -> None:
    """With weights, an intercept and a prior, which all move the bounds or the objective."""
    rng = np.random.default_rng(1)
    m, n = 25, 18
    A, b, w = rng.normal(size=(m, n)) + 3, 10 * rng.normal(size=m), rng.uniform(0.5, 2, m)
    prior, upper = rng.normal(size=n), rng.uniform(0.2, 2, n)
    files = tikho.save(A=A, b=b, w=w, prior=prior, upper=upper)
    options = ("--weights", files[2], "--prior", files[3], "--upper", files[4], "--lower", -0.5)
    grid = ("--alpha", "0,1e-3,1,100", "--select", "none", "--save-path", "--method", method)
    run = tikho.solve(*files[:2], *options, "--intercept", "--penalty", "diff2*3", *grid, processes=processes)
    L = 3 * np.diff(np.eye(n), 2, axis=0)
    fitted = np.sqrt(w)[:, None] * np.c_[A, np.ones(m)]
    bounds = (np.append(np.full(n, -0.5), -np.inf), np.append(upper, np.inf))
    for alpha, x in zip(run.table("sweep").alpha, run.array("path"), strict=True):
        stack = np.vstack([fitted, np.sqrt(alpha) * np.c_[L, np.zeros(n - 2)]])
        target = np.concatenate([np.sqrt(w) * b, np.sqrt(alpha) * L @ prior])
        assert_allclose(x, lsq_linear(stack, target, bounds, method="bvls", tol=1e-14).x[:n], atol=1e-6)


def test_non_negative_least_squares_on_columns_of_any_size(tikho: Tikho) -> None:
    rng = np.random.default_rng(3)
    A, B, sizes = rng.normal(size=(30, 12)) + 1, rng.normal(size=(30, 5)) + 1, np.geomspace(1e-5, 1e6, 12)
    run = tikho.solve(*tikho.save(A=A * sizes, B=B), "--alpha", 0, "--lower", 0)
    assert_allclose(run.x.T * sizes, [nnls(A, b)[0] for b in B.T], atol=1e-9)


@pytest.mark.parametrize("method", ["svd", "lsqr"])
def test_null_space_shared_with_the_penalty_gives_the_minimum_norm_solution(
    tikho: Tikho, method: str
) -> None:
    rng = np.random.default_rng(2)
    A, b = rng.dirichlet(np.geomspace(0.1, 10, 12), 40), rng.normal(size=40)
    options = ("--intercept", "--penalty", "diff1", "--alpha", 0.01, "--method", method)
    run = tikho.solve(*tikho.save(A=A, b=b), *options)
    stack = np.vstack([A - A.mean(axis=0), 0.1 * np.diff(np.eye(12), axis=0)])
    expected = np.linalg.lstsq(stack, np.concatenate([b - b.mean(), np.zeros(11)]), rcond=1e-12)[0]
    assert np.linalg.norm(run.x - expected) <= 1e-6 * np.linalg.norm(expected)
    assert "shared_null_space" in run.warnings


def test_a_matrix_free_blur_chooses_as_the_dense_route_does(tikho: Tikho) -> None:
    options = ("--size", 20, "--penalty", "diff1", "--select", "gcv", "--noise-level", 0.05, "--uncertainty")
    dense = tikho.solve("--problem", "blur:width=1,truth=smooth", *options, "--method", "svd")
    free = tikho.solve("--problem", "blur:width=1,truth=smooth,storage=free", *options, "--method", "lsqr")
    assert free.solution["error"] <= 1.05 * dense.solution["error"]
    assert np.mean(free.array("x_std")) == pytest.approx(np.mean(dense.array("x_std")), rel=0.1)


def within_half_a_step(alpha: float, other: float) -> bool:
    """Of a grid with two points a decade."""
    return bool(abs(np.log10(alpha / other)) < 0.25)


def test_the_search_stops_a_decade_below_a_clear_minimum(tikho: Tikho) -> None:
    options = ("--problem", "tomo", "--size", 24, "--penalty", "diff2", "--noise-level", 0.05)
    dense = tikho.solve(*options, "--select", "mgcv", "--method", "svd")
    run = tikho.solve(*options, "--select", "mgcv", "--method", "lsqr", processes=2)
    assert within_half_a_step(run.solution["alpha"], dense.solution["alpha"])
    assert run.solution["error"] == pytest.approx(dense.solution["error"], rel=0.01)
    sweep = run.table("sweep")
    assert 5 < run.solution["alpha"] / sweep.alpha[sweep.converged == 1].min() < 20


def test_the_search_crosses_a_gap_in_the_spectrum(tikho: Tikho) -> None:
    """GCV has a shallow minimum near 0.2, is level for over a decade, and then falls far lower."""
    A = np.eye(64, 24) * np.repeat([1, 7e-3], [4, 20])
    files = tikho.save(A=A, b=np.repeat([1.4, 1, 0.05], [4, 20, 40]), L=np.eye(24))
    options = (*files[:2], "--penalty", files[2], "--select", "gcv", "--method")
    dense, run = tikho.solve(*options, "svd"), tikho.solve(*options, "lsqr")
    assert within_half_a_step(run.solution["alpha"], dense.solution["alpha"])
    assert run.solution["alpha"] < 1e-5


def test_the_default_does_not_fit_the_noisiest_australian_paths(tikho: Tikho, data: Path) -> None:
    folder = data / "inverse/australia"
    A, b = scipy.sparse.load_npz(folder / "A.npz").tocsr(), np.load(folder / "b.npy")
    held = np.random.default_rng(1).permutation(len(b)) % 5 == 0
    scipy.sparse.save_npz(tikho.directory / "A.npz", A[~held])
    problem = "A.npz", *tikho.save(b=b[~held]), "--penalty", folder / "L.npz"
    chosen = tikho.solve(*problem, processes=2).x
    path = tikho.solve(*problem, "--alpha", "1e-6:1e-5:5", "--select", "none", "--save-path").array("path")
    error, *errors = (np.mean((A[held] @ x - b[held]) ** 2) for x in (chosen, *path))
    assert error <= 1.05 * min(errors)
