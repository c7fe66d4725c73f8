"""Smoothed images, and two measured data sets: Australian surface-wave tomography, and the ISTTOK tokamak."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse
from scipy.io import mmread
from scipy.optimize import nnls
from scipy.sparse.linalg import lsqr

from common import Array, Bench, Case, Row, Solve, relative_error, timed

TOL = 1e-6
PEER_TOL = 1e-9  # the loosest power of ten at which SciPy's lsqr reaches TOL at every alpha
PATH = ("--select", "none", "--save-path")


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


def sweep_row(work: str, ours: Solve, A: Any, L: Any, b: Array, target: float | None = None) -> Row:
    """Our saved path against SciPy's, with both held to TOL."""
    alphas = ours.table("sweep")["alpha"]
    order = np.argsort(-alphas)
    peer = timed(lambda: stacked_sweep(A, L, b, alphas[order], PEER_TOL))
    exact = stacked_sweep(A, L, b, alphas[order], 1e-13)
    path = ours.array("path")[order]
    error = max(
        relative_error(x, y) for found in (path, peer.value) for x, y in zip(found, exact, strict=True)
    )
    return Row(work, "SciPy lsqr", ours, peer.seconds, target, error=error, tolerance=TOL)


def sweep(bench: Bench) -> Iterator[Row]:
    if not bench.data:
        return
    A, b, L = australia(bench.data)
    ours = bench.solve(A, b, "--penalty", L, "--alpha", "1e-6:1:25", *PATH, repeats=3)
    yield sweep_row("Australia, 25 α", ours, sparse.load_npz(A), sparse.load_npz(L), np.load(b), 5)


def differences(size: int, order: int) -> Any:
    """Along both axes of a square image."""
    step, same = sparse.csr_matrix(np.diff(np.eye(size), order, axis=0)), sparse.identity(size)
    return sparse.vstack([sparse.kron(step, same), sparse.kron(same, step)], format="csr")


def deblurring(bench: Bench) -> Iterator[Row]:
    folder = bench.scratch / "blur"
    bench.tikho("generate", "blur", "--size", 128, "--noise-level", 0.01, "--out", folder)
    A, b = folder / "A.mtx", folder / "b.npy"
    ours = bench.solve(
        A, b, "--shape", "128x128", "--penalty", "diff2", "--alpha", "1e-5:1:6", *PATH, repeats=2
    )
    yield sweep_row("blur 128², diff2, 6 α", ours, mmread(A).tocsr(), differences(128, 2), np.load(b))


def image_errors(bench: Bench) -> Iterator[Row]:
    """The automatic choice against the truth, beside the best in three decades around it."""
    blur = "blur:storage=free"
    for name, size in ((blur, "256x256"), (blur, "32x32x32"), ("tomo", "128x128"), ("seismic", "64x64")):
        for penalty in ("diff1", "diff2"):
            options = ("--size", size, "--penalty", penalty, "--noise-level", 0.01, "--method", "lsqr")
            chosen = bench.solve("--problem", name, *options).summary["solutions"][0]
            grid = ("--alpha", f"{chosen['alpha'] / 100}:{chosen['alpha'] * 10}:7", "--select", "none")
            errors = bench.solve("--problem", name, *options, *grid, "--tol", 1e-3).table("sweep")["error"]
            peer = "the best α" if 0 < np.argmin(errors) < len(errors) - 1 else "an end of the grid"
            yield Row(f"{name} {size}, {penalty}, error of x", peer, chosen["error"], min(errors), unit="")


def held_out_paths(bench: Bench) -> Iterator[Row]:
    """The automatic choice on four fifths of the paths, scored on the rest, for each fifth in turn."""
    if not bench.data:
        return
    A_file, b_file, L = australia(bench.data)
    A, b = sparse.load_npz(A_file).tocsr(), np.load(b_file)
    folds = np.random.default_rng(1).permutation(b.size) % 5
    for fold in range(5):
        held = folds == fold
        sparse.save_npz(bench.scratch / "A.npz", A[~held])
        training = (bench.scratch / "A.npz", *bench.save(b=b[~held]), "--penalty", L)
        chosen, grid = bench.solve(*training), bench.solve(*training, "--alpha", "1e-7:1e-3:33", *PATH)
        error, *errors = (
            1e12 * float(np.mean((A[held] @ x - b[held]) ** 2))
            for x in (chosen.array("x"), *grid.array("path"))
        )
        ours, best = chosen.summary["solutions"][0], grid.table("sweep")[np.argmin(errors)]
        work, peer = (
            f"Australia, fifth {fold + 1}, α = {ours['alpha']:.2g}",
            f"the best α, {best['alpha']:.2g}",
        )
        yield Row(f"{work}: held-out error", peer, error, min(errors), 1 / 1.05, unit="(µs/m)²")
        yield Row(f"{work}: ‖Lx‖", peer, ours["solution_norm"], float(best["solution_norm"]), 1, unit="")


def isttok(data: Path) -> tuple[Array, Array, Array]:
    """A, the frames, and first differences on the 15 x 15 image."""
    A = np.load(data / "inverse/isttok/projections.npy").reshape(32, -1)
    L = differences(15, 1).toarray()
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


CASES: list[Case] = [sweep, deblurring, image_errors, held_out_paths, tokamak, left_out_detector]
