"""A dense covariance, against the two ways to write generalised least squares with NumPy's inverse."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from common import Array, Bench, Case, Row, relative_error, timed

ROWS, COLUMNS = 4000, 1000
ALPHAS = np.geomspace(1e-2, 1e4, 25)


def in_model_space(A: Array, b: Array, C: Array) -> list[Array]:
    """Inverts C once, and the normal matrix for each alpha."""
    weighted = np.linalg.inv(C) @ A
    normal, gradient = A.T @ weighted, weighted.T @ b
    return [np.linalg.inv(normal + alpha * np.eye(COLUMNS)) @ gradient for alpha in ALPHAS]


def covariance(bench: Bench) -> Iterator[Row]:
    random = np.random.default_rng(1)
    A = random.standard_normal((ROWS, COLUMNS)) * np.linspace(1, 0.2, COLUMNS)
    places = np.arange(ROWS)
    C = 0.1 * np.eye(ROWS) + np.exp(-abs(places[:, None] - places) / 300)
    b = A @ random.standard_normal(COLUMNS) + random.standard_normal(ROWS)
    *files, stated = bench.save(A=A, b=b, C=C)
    sweep = "--alpha", ",".join(map(repr, ALPHAS.tolist())), "--select", "none", "--save-path"
    ours = bench.solve(*files, "--covariance", stated, *sweep, repeats=2)
    path = ours.array("path")[np.argsort(ours.table("sweep")["alpha"])]
    work = f"dense covariance, {ROWS}×{COLUMNS}, {len(ALPHAS)} α"

    peer = timed(lambda: in_model_space(A, b, C))
    error = max(map(relative_error, path, peer.value))
    yield Row(work, "NumPy inv of C, then n×n for each α", ours, peer.seconds, 5, error, 1e-8)

    # Every alpha costs the same, so one stands for all.
    kernel = timed(lambda: A @ A.T)
    one = timed(lambda: A.T @ (np.linalg.inv(kernel.value + ALPHAS[-1] * C) @ b))
    seconds = kernel.seconds + len(ALPHAS) * one.seconds
    yield Row(
        work, "NumPy inv of m×m for each α", ours, seconds, 5, relative_error(path[-1], one.value), 1e-8
    )


CASES: list[Case] = [covariance]
