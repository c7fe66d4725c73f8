"""The Python package beside the program and scikit-learn. It is imported from the build folder."""

from __future__ import annotations

import json
import os
import shlex
import subprocess
import sys
import time
import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from common import Array, Bench, Case, Row, relative_error, threads, timed

REPEATS = 5


def package(build: Path) -> Any:
    sys.path.insert(0, str(build / "python"))
    import tikho

    warnings.simplefilter("ignore", tikho.SolverWarning)
    return tikho


def regression(m: int, n: int) -> tuple[Array, Array]:
    random = np.random.default_rng(m)
    X = random.standard_normal((m, n)) * np.geomspace(1, 1e-2, n)
    return X, X @ random.standard_normal(n) + 3 * random.standard_normal(m)


def ridge(bench: Bench) -> Iterator[Row]:
    """One process with BLAS threads, as in a notebook."""
    from sklearn.linear_model import RidgeCV

    tikho = package(bench.build)
    X, y = regression(30011, 701)
    for alphas in np.array([0.1, 1, 10]), np.geomspace(1e-3, 1e5, 100):
        peer = timed(partial(RidgeCV(alphas, gcv_mode="svd").fit, X, y), 2)
        peer = min(peer, timed(partial(RidgeCV(alphas).fit, X, y), 2), key=lambda fit: fit.seconds)
        for name, data in ("", X), (", by columns", np.asfortranarray(X)):
            ours = timed(partial(tikho.Ridge(alphas).fit, data, y), REPEATS)
            error = relative_error(ours.value.coef_, peer.value.coef_)
            work = f"Ridge 30011x701, {len(alphas)} alphas{name}"
            yield Row(work, "RidgeCV, faster mode", ours.seconds, peer.seconds, 5, error, 1e-9)
    ours = timed(partial(tikho.Ridge().fit, X, y), REPEATS)
    yield Row("Ridge 30011x701, automatic", "RidgeCV, 100 alphas", ours.seconds, peer.seconds, target=5)


def small(bench: Bench) -> Iterator[Row]:
    tikho = package(bench.build)
    for m, n in (100, 10), (442, 50):
        X, y = regression(m, n)
        for name, fit in ("solve", tikho.solve), ("Ridge", tikho.Ridge().fit):
            seconds = np.median([timed(partial(fit, X, y)).seconds for _ in range(101)])
            yield Row(f"{name} {m}x{n}, median", "5 ms", 1e3 * float(seconds), 5, target=1, unit="ms")


def solve_own_rows(build: str, A_path: str, b_path: str, order: Any, options: str) -> None:
    """On each process of a job. The time is that of the whole call."""
    from mpi4py import MPI

    tikho, comm = package(Path(build)), MPI.COMM_WORLD
    b = np.load(b_path)
    rows = slice(len(b) * comm.rank // comm.size, len(b) * (comm.rank + 1) // comm.size)
    dense = A_path.endswith(".npy")
    A = (
        np.array(np.load(A_path, mmap_mode="r")[rows], order=order)
        if dense
        else sparse.load_npz(A_path)[rows]
    )
    seconds = []
    for _ in range(REPEATS):
        comm.Barrier()
        start = time.perf_counter()
        result = tikho.solve(A, b[rows], comm=comm, **json.loads(options))
        seconds.append(time.perf_counter() - start)
    if comm.rank == 0:
        print(json.dumps({"seconds": min(seconds), "x": result.x.tolist()}))


def beside_program(bench: Bench) -> Iterator[Row]:
    scan = package(bench.build).problem("tomo", 150)
    sparse.save_npz(bench.scratch / "scan.npz", scan.A, compressed=False)
    X, y = regression(30011, 701)
    W, z = regression(907, 20011)
    tall, wide = bench.save(X=X, y=y), bench.save(W=W, z=z)
    cases: list[tuple[str, list[Path], str, dict[str, Any]]] = [
        ("dense 30011x701", tall, "C", {}),
        ("dense 30011x701, by columns", tall, "F", {}),
        ("dense 30011x701, leave-one-out", tall, "C", {"select": "loo"}),
        ("dense 907x20011", wide, "C", {}),
        ("tomography 150^2", [bench.scratch / "scan.npz", *bench.save(b=scan.b)], "C", {}),
    ]
    for processes in sorted({1, bench.processes}):
        for work, files, order, options in cases:
            flags = [f"--{name}={value}" for name, value in options.items()]
            program = bench.solve(*files, *flags, processes=processes, repeats=REPEATS)
            command = [*shlex.split(bench.launcher), "-n", processes, sys.executable, __file__, bench.build]
            words = [str(word) for word in (*command, *files, order, json.dumps(options))]
            ours = json.loads(subprocess.check_output(words, env=os.environ | threads(1)))
            error = relative_error(ours["x"], program.array("x"))
            name = f"{work}, on {processes}"
            yield Row(name, "the program", ours["seconds"], program.seconds, 0.95, error, 2e-6)


CASES: list[Case] = [ridge, small, beside_program]

if __name__ == "__main__":
    solve_own_rows(*sys.argv[1:])
