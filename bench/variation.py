"""Total variation on tomography with alpha chosen, beside a primal-dual loop in NumPy over eight alphas."""

from __future__ import annotations

import time
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse
from scipy.io import mmread

from common import Array, Bench, Case, Row, relative_error

ALPHAS = 8
ROUGH_STEPS = 300  # enough to compare alphas
MOST_STEPS = 10_000  # at the chosen one
BALANCE = 12  # the peer's dual steps over its primal ones, over alpha: the best on images of 64² and 128²


class Peer:
    """Chambolle and Pock's iteration for x >= 0, with their diagonal steps. It keeps its state."""

    def __init__(self, A: Any, b: Array, side: int) -> None:
        self.A, self.back, self.b = A, A.T.tocsr(), b
        self.x, self.p, self.u = np.zeros((side, side)), np.zeros((2, side, side)), np.zeros(len(b))
        self.row_sums = np.maximum(A @ np.ones(self.x.size), 1e-12)
        self.column_sums = (self.back @ np.ones(len(b)) + 4).reshape(self.x.shape)

    def advance(self, alpha: float, steps: int) -> None:
        p, balance = self.p, BALANCE * alpha
        sigma, tau = balance / self.row_sums, 1 / balance / self.column_sums
        for _ in range(steps):
            slope = (self.back @ self.u).reshape(self.x.shape) - p[0] - p[1]
            slope[1:] += p[0, :-1]
            slope[:, 1:] += p[1, :, :-1]
            x = np.maximum(self.x - tau * slope, 0)
            ahead, self.x = 2 * x - self.x, x
            self.u = (self.u + sigma * (self.A @ ahead.ravel() - self.b)) / (1 + sigma)
            p[0, :-1] += balance / 2 * np.diff(ahead, axis=0)
            p[1, :, :-1] += balance / 2 * np.diff(ahead, axis=1)
            p /= np.maximum(1, np.sqrt(p[0] ** 2 + p[1] ** 2) / (alpha / 2))


def compare(bench: Bench, side: int, target: float | None = None) -> Iterator[Row]:
    """The peer solves roughly at each alpha, from the solution before, as we do. It is then told our choice,
    and goes on from its solution there until it is as near to the minimiser as we are."""
    folder = bench.scratch / "scan"
    bench.tikho("generate", f"tomo:angles={side // 8}", "--size", side, "--out", folder)
    problem = folder / "A.mtx", folder / "b.npy", "--shape", f"{side}x{side}", "--penalty", "tv", "--lower", 0
    ours = bench.solve(*problem)
    alpha = ours.summary["solutions"][0]["alpha"]
    exact = bench.solve(*problem, "--alpha", alpha, "--tol", 3e-5).array("x")
    error = relative_error(ours.array("x"), exact)

    A, b = sparse.csr_matrix(mmread(folder / "A.mtx")), np.load(folder / "b.npy")
    start, steps = time.perf_counter(), 0
    peer = Peer(A, b, side)
    for quarter_decades in range(ALPHAS - 3, -3, -1):
        peer.advance(alpha * 10 ** (quarter_decades / 4), ROUGH_STEPS)
        if quarter_decades == 0:
            state = peer.x.copy(), peer.p.copy(), peer.u.copy()
    peer.x, peer.p, peer.u = state
    while relative_error(peer.x, exact) > error and steps < MOST_STEPS:
        peer.advance(alpha, 25)
        steps += 25
    yield Row(
        f"total variation, tomography {side}², α chosen",
        f"NumPy, {ALPHAS} α of {ROUGH_STEPS} steps, then {steps} at one",
        ours,
        time.perf_counter() - start,
        target,
        max(error, relative_error(peer.x, exact)),
        tolerance=1e-3,
    )


def small(bench: Bench) -> Iterator[Row]:
    yield from compare(bench, 64)


def tomography(bench: Bench) -> Iterator[Row]:
    yield from compare(bench, 256, target=5)


CASES: list[Case] = [small, tomography]
