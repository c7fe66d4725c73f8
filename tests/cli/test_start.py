"""--start saves iterations, and never changes the answer beyond --tol."""

from __future__ import annotations

import numpy as np
import pytest
from conftest import Run, Tikho
from numpy.typing import NDArray

Array = NDArray[np.float64]

M, N, ALPHA, TOL = 300, 200, 0.01, 1e-6
LSQR = ("A.npy", "b.npy", "--method", "lsqr")


def problem(rank: int = N, targets: int = 1) -> tuple[Array, Array]:
    random = np.random.default_rng(0)
    U, V = (np.linalg.qr(random.normal(size=(size, rank)))[0] for size in (M, N))
    return U * np.geomspace(1, 0.05, rank) @ V.T, random.normal(size=(M, targets))


def ridge(A: Array, B: Array, alpha: float) -> Array:
    stack = np.vstack([A, np.sqrt(alpha) * np.eye(N)])
    return np.asarray(np.linalg.pinv(stack, 1e-12)[:, :M] @ B)


def near(X: Array) -> Array:
    return X * (1 + 1e-4 * np.random.default_rng(1).normal(size=X.shape))


def assert_solves(run: Run, X: Array) -> None:
    errors = np.linalg.norm(run.x.reshape(X.shape) - X, axis=0) / np.linalg.norm(X, axis=0)
    assert errors.max() <= TOL


def assert_saves_work(tikho: Tikho, X: Array, *options: object, processes: int = 1) -> None:
    tikho.save(start=near(X))
    cold = tikho.solve(*LSQR, "--alpha", ALPHA, *options, processes=processes)
    warm = tikho.solve(*LSQR, "--alpha", ALPHA, *options, "--start", "start.npy", processes=processes)
    assert_solves(cold, X)
    assert_solves(warm, X)
    assert warm.summary["iterations"] < 0.75 * cold.summary["iterations"]


@pytest.mark.parametrize(("targets", "processes"), [(1, 1), (3, 3)])
def test_a_near_start_saves_iterations(tikho: Tikho, targets: int, processes: int) -> None:
    A, B = problem(targets=targets)
    tikho.save(A=A, b=B)
    assert_saves_work(tikho, ridge(A, B, ALPHA), processes=processes)


@pytest.mark.parametrize("standardize", [False, True])
def test_the_start_is_in_the_units_of_x(tikho: Tikho, standardize: bool) -> None:
    A, b = problem()
    random = np.random.default_rng(2)
    A, b = 7 * (A + 0.05) * random.uniform(1, 2, N), 1000 * (b + 3)
    w, prior = random.uniform(0.5, 2, M), 100 * random.normal(size=(N, 1))
    tikho.save(A=A, b=b, w=w, prior=prior)
    A, b = A - np.average(A, 0, w), b - np.average(b, 0, w)
    scale = np.sqrt(np.average(A**2, 0, w)) if standardize else np.ones(N)
    root = np.sqrt(w)[:, None]
    X = prior + ridge(root * A / scale, root * (b - A @ prior), ALPHA) / scale[:, None]
    options = ["--weights", "w.npy", "--intercept", "--prior", "prior.npy"]
    assert_saves_work(tikho, X, *options, *["--standardize"] * standardize)


@pytest.mark.parametrize("alpha", [0, 1e-30, 1e-12, ALPHA])
@pytest.mark.parametrize("size", [1, 1e12])
def test_a_bad_start_leaves_no_trace_in_the_null_space(tikho: Tikho, alpha: float, size: float) -> None:
    A, _ = problem(rank=N // 2)
    random = np.random.default_rng(3)
    B = A @ random.normal(size=(N, 2))
    tikho.save(A=A, b=B, start=ridge(A, B, alpha)[:, 0] + size * random.normal(size=N))
    assert_solves(tikho.solve(*LSQR, "--alpha", alpha, "--start", "start.npy"), ridge(A, B, alpha))


def test_a_start_does_not_change_a_choice(tikho: Tikho) -> None:
    A, b = problem()
    tikho.save(A=A, b=b)
    cold, warm = (tikho.solve(*LSQR, "--select", "gcv", *start) for start in ((), ("--start", 1)))
    assert warm.solution["alpha"] == cold.solution["alpha"]
    assert_solves(warm, ridge(A, b, cold.solution["alpha"]))


@pytest.mark.parametrize(("shape", "words"), [((N + 1,), str(N + 1)), ((N, 2), "2 columns")])
def test_a_start_of_the_wrong_shape_is_refused(tikho: Tikho, shape: tuple[int, ...], words: str) -> None:
    A, B = problem(targets=3)
    tikho.save(A=A, b=B, start=np.ones(shape))
    message = tikho.refused("solve", *LSQR, "--alpha", ALPHA, "--start", "start.npy")
    assert "start" in message
    assert words in message


def test_each_round_of_a_loss_starts_from_the_last(tikho: Tikho) -> None:
    A, b = problem()
    tikho.save(A=A, b=b)
    options = ("--alpha", 1, "--loss", "huber")
    run = tikho.solve(*LSQR, *options)
    assert run.summary["iterations"] < 0.5 * tikho.solve(*LSQR, "--alpha", 1).summary["iterations"]
    assert_solves(run, tikho.solve("A.npy", "b.npy", "--method", "svd", *options).x[:, None])
