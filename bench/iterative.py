"""The iterative routes beside PETSc's KSPLSQR and SciPy's lsqr and svds."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.io import mmread
from scipy.sparse.linalg import lsqr, svds

from common import Array, Bench, Case, Row, Solve, relative_error, timed

TOMOGRAPHY = ("tomo", "256")
MATRICES = {
    "tomography": TOMOGRAPHY,
    "random": ("random:entries=24", "1000000x200000"),
    "blur": ("blur:radius=2", "1024"),
}
TOL = 1e-6


def options(problem: tuple[str, str]) -> tuple[str, ...]:
    return ("--problem", problem[0], "--size", problem[1])


def load(bench: Bench, problem: tuple[str, str]) -> tuple[Any, Array]:
    folder = bench.scratch / "problem"
    bench.tikho("generate", problem[0], "--size", problem[1], "--out", folder)
    return mmread(folder / "A.mtx", spmatrix=False).tocsr(), np.load(folder / "b.npy")


def iteration(bench: Bench) -> Iterator[Row]:
    times = {name: bench.driver("sparse_peer", *problem) for name, problem in MATRICES.items()}
    for name, t in times.items():
        yield Row(f"one iteration, {name}", "KSPLSQR", t["one"], t["ksplsqr"], 1, traffic=12 * t["nonzeros"])
    ours, theirs = (math.prod(t[who] for t in times.values()) ** (1 / 3) for who in ("one", "ksplsqr"))
    yield Row("one iteration, geometric mean", "KSPLSQR", ours, theirs, 1.5)
    for name, t in times.items():
        yield Row(f"one iteration of 8 vectors, {name}", "KSPLSQR, 8 times", t["eight"], 8 * t["ksplsqr"], 3)


def sweep(bench: Bench) -> Iterator[Row]:
    """Every solution is formed. Both peers stop where the classical bound on the error reaches TOL."""
    work, alphas = "tomography 256², 32 α", np.logspace(1, 6, 32)
    grid = ",".join(map(str, alphas))
    ours = bench.solve(*options(TOMOGRAPHY), "--alpha", grid, "--select", "none", "--save-path")
    path = ours.array("path")

    peer = bench.driver("sparse_peer", *TOMOGRAPHY, TOL, *alphas)
    error = max(
        relative_error(np.linalg.norm(x), s["norm"]) for x, s in zip(path, peer["solves"], strict=True)
    )
    yield Row(work, "KSPLSQR for each α", ours, peer["seconds"], 8, error, 2 * TOL)

    A, b = load(bench, TOMOGRAPHY)
    scipy = timed(
        lambda: [
            lsqr(A, b, math.sqrt(alpha), atol=0, btol=0, conlim=0, iter_lim=s["iterations"])[0]
            for alpha, s in zip(alphas, peer["solves"], strict=True)
        ]
    )
    error = max(map(relative_error, path, scipy.value))
    yield Row(work, "SciPy lsqr for each α", ours, scipy.seconds, 15, error, 2 * TOL)


def triplets(bench: Bench) -> Iterator[Row]:
    ours = bench.solve(*options(TOMOGRAPHY), "--rank", 100, "--method", "partial")
    A, _ = load(bench, TOMOGRAPHY)
    peer = timed(lambda: svds(A, 100, solver="propack", tol=TOL, rng=1)[1][::-1])
    error = relative_error(ours.table("spectrum")["sigma"][:100], peer.value)
    yield Row("100 triplets of tomography 256²", "SciPy svds (PROPACK)", ours, peer.seconds, 2, error, 1e-9)


def chosen_and_given(bench: Bench, problem: tuple[str, str]) -> tuple[Solve, Solve]:
    chosen = bench.solve(*options(problem), "--method", "lsqr")
    alpha = chosen.summary["solutions"][0]["alpha"]
    return chosen, bench.solve(*options(problem), "--method", "lsqr", "--alpha", alpha)


def choosing(bench: Bench) -> Iterator[Row]:
    for name, problem in {"tomography 256²": TOMOGRAPHY, "matrix-free blur 1024²": ("blur", "1024")}.items():
        chosen, given = chosen_and_given(bench, problem)
        error = relative_error(chosen.array("x"), given.array("x"))
        yield Row(f"choosing α, {name}", "one solve at that α", chosen, given.seconds, 0.25, error, 2 * TOL)


def scaling(bench: Bench) -> Iterator[Row]:
    """Also the memory, where a single α needs no basis."""
    for (name, problem), alpha in zip(MATRICES.items(), (1000, 1, 0.02), strict=True):
        one, two = (bench.solve(*options(problem), "--alpha", alpha, processes=count) for count in (1, 2))
        error = relative_error(two.array("x"), one.array("x"))
        yield Row(f"lsqr on 2 processes, {name}", "1 process", two, one.seconds, 1.7, error, 2 * TOL)
        nonzeros = bench.driver("sparse_peer", *problem, TOL)["nonzeros"]
        allowed = 2.5 * (12 * nonzeros + 8 * two.summary["m"]) / 2**20
        yield Row(f"memory, {name}", "2.5× the CSR arrays", bench.memory_mb(two), allowed, 1, unit="MiB")


def largest(bench: Bench) -> Iterator[Row]:
    """With α chosen automatically. The error is the distance to the true image."""
    for name, problem in {
        "matrix-free blur, 16 million unknowns": ("blur", "4096"),
        "tomography, 200 million nonzeros": ("tomo", "512"),
    }.items():
        run = bench.solve(*options(problem), "--memory", f"{24 * 1024 // bench.processes}M")
        error = run.summary["solutions"][0]["error"]
        yield Row(f"{name}: time", "an hour", run, 3600, error=error, tolerance=0.5)
        yield Row(f"{name}: memory", "24 GiB", bench.memory_mb(run), 24 * 1024, 1, unit="MiB")


CASES: list[Case] = [iteration, sweep, triplets, choosing, scaling, largest]
