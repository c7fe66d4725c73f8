"""The sparse factorisation: smoothing a long series, and exact error bars."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from common import Array, Bench, Case, Row, relative_error, timed
from inversions import australia


def factorise(A: Any, L: Any, alpha: float) -> Any:
    """With SuperLU's settings for a positive definite matrix, which are far quicker than its defaults."""
    K = (A.T @ A + alpha * L.T @ L).tocsc()
    return splu(K, permc_spec="MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})


def smoothing(bench: Bench) -> Iterator[Row]:
    """On one process, since a single alpha is factored by one, as in SciPy."""
    n = 20_000
    t = np.linspace(0, 1, n)
    b = np.sin(6 * t) + 0.3 * np.sin(25 * t) + 0.3 * np.random.default_rng(0).standard_normal(n)
    A, L = sparse.identity(n, format="csr"), sparse.diags([1.0, -2, 1], [0, 1, 2], (n - 2, n), format="csr")
    sparse.save_npz(bench.scratch / "A.npz", A)
    problem = (bench.scratch / "A.npz", *bench.save(b=b), "--penalty", "diff2")

    def against_splu(alpha: float) -> Row:
        ours = bench.solve(*problem, "--alpha", alpha, processes=1, repeats=3)
        peer = timed(lambda: factorise(A, L, alpha).solve(b), 5)
        factor, x = factorise(A, L, alpha), peer.value
        for _ in range(5):
            x = x + factor.solve(b - x - alpha * (L.T @ (L @ x)))
        work, error = f"smoothing 20,000 samples, α = {alpha:.0e}", relative_error(ours.array("x"), x)
        return Row(work, "SciPy splu", ours, peer.seconds, 1, error=error, tolerance=1e-9)

    given = [against_splu(alpha) for alpha in (1e9, 1e11)]
    yield from given
    yield Row("the same, α chosen", "30 of those", bench.solve(*problem, repeats=2), 30 * given[0].theirs, 1)


def error_bars(bench: Bench) -> Iterator[Row]:
    """The peer samples. Ours are compared with solves for every 200th unknown."""
    if not bench.data:
        return
    alpha, files = 0.015**2, australia(bench.data)
    A, b, L = sparse.load_npz(files[0]), np.load(files[1]), sparse.load_npz(files[2])
    ours = bench.solve(*files[:2], "--penalty", files[2], "--alpha", alpha, "--uncertainty", repeats=2)

    def sample() -> tuple[Any, Array, Array]:
        factor, stack = factorise(A, L, alpha), sparse.vstack([A, np.sqrt(alpha) * L], format="csr")
        draws = factor.solve(stack.T @ np.random.default_rng(0).standard_normal((stack.shape[0], 128)))
        return factor, factor.solve(A.T @ b), draws.std(axis=1)

    peer = timed(sample)
    some = np.arange(0, A.shape[1], 200)
    columns = peer.value[0].solve(sparse.identity(A.shape[1], format="csc")[:, some].toarray())
    exact = ours.summary["solutions"][0]["noise_std"] * np.sqrt(np.diag(columns[some]))
    error = relative_error(ours.array("x_std")[some], exact)
    yield Row("Australia, error bars", "SciPy splu, 128 draws", ours, peer.seconds, 2, error, 1e-9)


def blur_error_bars(bench: Bench) -> Iterator[Row]:
    problem = ("--problem", "blur", "--size", "16x16x16", "--uncertainty")
    ours, dense = bench.solve(*problem), bench.solve(*problem, "--method", "svd")
    yield Row("blur 16³, error bars, under auto", "our own svd", ours, dense.seconds, 1 / 1.3)


CASES: list[Case] = [smoothing, error_bars, blur_error_bars]
