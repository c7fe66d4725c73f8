"""One Krylov space for every alpha under differences on a box, against SciPy at the alpha that it chooses."""

from __future__ import annotations

from typing import Any

import numpy as np
import pytest
from conftest import Tikho
from scipy import sparse

FEW_PASSES = 150  # solving each alpha by itself takes thousands


def differences(shape: tuple[int, ...], order: int, spacing: tuple[float, ...]) -> Any:
    terms = []
    for axis, length in enumerate(shape):
        D = np.diff(np.eye(length), order, axis=0) / spacing[axis] ** order
        before, after = (sparse.identity(int(np.prod(part))) for part in (shape[:axis], shape[axis + 1 :]))
        terms.append(sparse.kron(sparse.kron(before, D), after))
    return sparse.vstack(terms).tocsr()


def survey(tikho: Tikho, shape: tuple[int, ...], noise: float = 0.02) -> tuple[Any, Any]:
    """Sums over small balls that crowd into one corner, of two smooth models. Saves A.npz and B.npy."""
    rng = np.random.default_rng(0)
    cells = np.indices(shape).reshape(len(shape), -1).T / shape
    centres = rng.random((1100, 1, len(shape))) ** 2
    A = sparse.csr_matrix(
        np.linalg.norm(cells - centres, axis=2) < rng.uniform(0.1, 0.2, (1100, 1)), dtype=float
    )
    B = A @ np.c_[np.sin(4 * cells.sum(axis=1)), np.cos(5 * cells[:, 0] * cells[:, -1])]
    B += noise * B.std(axis=0) * rng.standard_normal(B.shape)
    sparse.save_npz(tikho.directory / "A.npz", A)
    tikho.save(B=B)
    return A, B


def assert_solves(run: Any, A: Any, B: Any, L: Any, prior: Any = 0) -> None:
    for x, b, solution in zip(run.x.reshape(A.shape[1], -1).T, B.T, run.summary["solutions"], strict=True):
        K = (A.T @ A + solution["alpha"] * L.T @ L).toarray()
        right = prior + np.linalg.solve(K, A.T @ (b - A @ (prior + 0 * x)))
        assert np.linalg.norm(x - right) < 1e-6 * np.linalg.norm(right)


@pytest.mark.parametrize(
    ("shape", "spacing", "order", "processes"),
    [((36, 29), (1, 1), 1, 1), ((29, 36), (1, 2), 2, 3), ((12, 9, 10), (2, 1, 1.5), 2, 4)],
)
def test_the_solutions_are_right_after_few_passes(
    tikho: Tikho, shape: tuple[int, ...], spacing: tuple[float, ...], order: int, processes: int
) -> None:
    A, B = survey(tikho, shape)
    weights, prior = np.linspace(0.5, 2, len(B)), np.linspace(0, 1, A.shape[1])
    files = tikho.save(weights=weights, prior=prior)
    grid = "--shape", "x".join(map(str, shape)), "--spacing", ",".join(map(str, spacing))
    options = "--penalty", f"diff{order}", "--weights", files[0], "--prior", files[1], "--method", "lsqr"
    run = tikho.solve("A.npz", "B.npy", *grid, *options, processes=processes)
    assert run.summary["iterations"] < FEW_PASSES
    W = sparse.diags(np.sqrt(weights))
    assert_solves(run, W @ A, W @ B, differences(shape, order, spacing), prior)


def test_the_choice_is_that_of_the_dense_route_on_any_processes(tikho: Tikho) -> None:
    problem = "--problem", "seismic", "--size", 32, "--penalty", "diff2", "--recover", "checkerboard"
    dense = tikho.solve(*problem, "--method", "gram").solution
    one, two = (tikho.solve(*problem, "--method", "lsqr", processes=count) for count in (1, 2))
    assert one.summary["iterations"] < FEW_PASSES
    assert one.solution["error"] == pytest.approx(dense["error"], rel=0.1)
    assert two.solution["alpha"] == pytest.approx(one.solution["alpha"], rel=1e-2)


def test_another_penalty_is_left_to_the_stacked_route(tikho: Tikho) -> None:
    A, B = survey(tikho, (36, 29), noise=0.3)
    L = differences((36, 29), 1, (1, 1))
    L.data[L.indptr[900] : L.indptr[901]] *= 1.01
    sparse.save_npz(tikho.directory / "L.npz", L)
    run = tikho.solve(
        "A.npz", *tikho.save(b=B[:, 0]), "--shape", "36x29", "--penalty", "L.npz", "--method", "lsqr"
    )
    assert run.summary["iterations"] > FEW_PASSES
    assert_solves(run, A, B[:, :1], L)
