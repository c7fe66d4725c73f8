"""Two measured data sets: Australian surface-wave tomography, and the ISTTOK tokamak."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse
from scipy.optimize import nnls
from scipy.sparse.linalg import lsqr

from common import Array, Bench, Case, Row, relative_error, timed

TOL = 1e-6
PEER_TOL = 1e-9  # the loosest power of ten at which SciPy's lsqr reaches TOL at every alpha


def stacked_sweep(A: Any, L: Any, b: Array, alphas: Array, tol: float) -> list[Array]:
    """SciPy's lsqr at each alpha, started from the solution before."""
    padded = np.concatenate([b, np.zeros(L.shape[0])])
    path: list[Array] = []
    for alpha in alphas:
        stack = sparse.vstack([A, np.sqrt(alpha) * L], format="csr")
        path.append(lsqr(stack, padded, atol=tol, btol=tol, conlim=0, x0=path[-1] if path else None)[0])
    return path


def australia(data: Path) -> tuple[Path, Path, Path]:
    folder = data / "inverse/australia"
    return folder / "A.npz", folder / "b.npy", folder / "L.npz"


def sweep(bench: Bench) -> Iterator[Row]:
    if not bench.data:
        return
    A, b, L = australia(bench.data)
    grid = ("--alpha", "1e-6:1:25", "--select", "none", "--save-path")
    ours = bench.solve(A, b, "--penalty", L, *grid, repeats=3)
    alphas = ours.table("sweep")["alpha"]
    order = np.argsort(-alphas)
    problem = (sparse.load_npz(A), sparse.load_npz(L), np.load(b), alphas[order])
    peer = timed(lambda: stacked_sweep(*problem, PEER_TOL))
    exact = stacked_sweep(*problem, 1e-13)
    path = ours.array("path")[order]
    error = max(
        relative_error(x, y) for found in (path, peer.value) for x, y in zip(found, exact, strict=True)
    )
    yield Row("Australia, 25 α", "SciPy lsqr", ours, peer.seconds, 5, error=error, tolerance=TOL)


def held_out_paths(bench: Bench) -> Iterator[Row]:
    """The automatic choice on four fifths of the paths, scored on the rest."""
    if not bench.data:
        return
    A_file, b_file, L = australia(bench.data)
    A, b = sparse.load_npz(A_file).tocsr(), np.load(b_file)
    held = np.random.default_rng(1).random(b.size) < 0.2
    sparse.save_npz(bench.scratch / "A.npz", A[~held])
    training = (bench.scratch / "A.npz", *bench.save(b=b[~held]), "--penalty", L)
    chosen = bench.solve(*training)
    path = bench.solve(*training, "--alpha", "1e-7:1e-3:17", "--select", "none", "--save-path").array("path")
    errors = [float(np.mean((A[held] @ x - b[held]) ** 2)) for x in (chosen.array("x"), *path)]
    work = f"Australia, held-out error at the chosen α = {chosen.summary['solutions'][0]['alpha']:.2g}"
    yield Row(work, "the best α", 1e12 * errors[0], 1e12 * min(errors[1:]), 1 / 1.05, unit="(µs/m)²")


def isttok(data: Path) -> tuple[Array, Array, Array]:
    """A, the frames, and first differences on the 15 x 15 image."""
    A = np.load(data / "inverse/isttok/projections.npy").reshape(32, -1)
    step = np.diff(np.eye(15), axis=0)
    L = np.vstack([np.kron(step, np.eye(15)), np.kron(np.eye(15), step)])
    return A, np.load(data / "inverse/isttok/signals_data.npy").astype(float), L


SMOOTH = ("--shape", "15x15", "--penalty", "diff1")


def tokamak(bench: Bench) -> Iterator[Row]:
    """Ours includes choosing alpha for every frame; SciPy is given those."""
    if not bench.data:
        return
    A, B, L = isttok(bench.data)
    ours = bench.solve(*bench.save(A=A, B=B), *SMOOTH, "--lower", 0, repeats=2)
    frames = list(
        zip(np.vstack([B, np.zeros((len(L), B.shape[1]))]).T, ours.table("targets")["alpha"], strict=True)
    )
    peer = timed(lambda: [nnls(np.vstack([A, np.sqrt(alpha) * L]), b)[0] for b, alpha in frames])
    unique = [alpha > 0 for _, alpha in frames]  # A is wide
    pairs = compress(zip(ours.array("x").T, peer.value, strict=True), unique)
    error = max(relative_error(x, y) for x, y in pairs if y.any())
    yield Row("ISTTOK, 733 non-negative frames", "SciPy nnls", ours, peer.seconds, error=error, tolerance=TOL)


def left_out_detector(bench: Bench) -> Iterator[Row]:
    """Every fourth detector in turn, predicted from the other 31."""
    if not bench.data:
        return
    A, B, _ = isttok(bench.data)
    errors = {"auto": 0.0, "loo": 0.0}
    for detector in range(0, len(A), 4):
        files = bench.save(A=np.delete(A, detector, 0), B=np.delete(B, detector, 0))
        for rule in errors:
            x = bench.solve(*files, *SMOOTH, "--lower", 0, "--select", rule).array("x")
            errors[rule] += float(np.mean((A[detector] @ x - B[detector]) ** 2)) / (len(A) / 4)
    yield Row("ISTTOK, error on a left-out detector", "loo", errors["auto"], errors["loo"], 1 / 1.1, unit="")


CASES: list[Case] = [sweep, held_out_paths, tokamak, left_out_detector]
