"""What the benchmarks share: running the program and its peers, and the rows of the table.

A module of benchmarks lists its cases in CASES. A case takes a Bench and yields rows:

    def tall(bench: Bench) -> Iterator[Row]:
        ours = bench.solve(*bench.save(A=A, b=b), "--alpha", "0.1")
        peer = timed(lambda: ridge(A, b, 0.1))
        error = relative_error(ours.array("x"), peer.value)
        yield Row("dense 50000x1000", "SciPy", ours, peer.seconds, target=5, error=error, tolerance=1e-9)
"""

from __future__ import annotations

import json
import math
import os
import shlex
import subprocess
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from tempfile import mkdtemp
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

T = TypeVar("T")
Array = NDArray[np.float64]


@dataclass(frozen=True)
class Timed(Generic[T]):
    value: T
    seconds: float


def timed(work: Callable[[], T], repeats: int = 1) -> Timed[T]:
    """The fastest of some calls. run.py gives Python's BLAS one thread for each of our processes."""
    best = math.inf
    for _ in range(repeats):
        start = time.perf_counter()
        value = work()
        best = min(best, time.perf_counter() - start)
    return Timed(value, best)


def relative_error(actual: ArrayLike, expected: ArrayLike) -> float:
    return float(np.linalg.norm(np.ravel(actual) - np.ravel(expected)) / np.linalg.norm(np.ravel(expected)))


def threads(count: int) -> dict[str, str]:
    return {"OMP_NUM_THREADS": str(count), "OPENBLAS_NUM_THREADS": str(count)}


@dataclass(frozen=True)
class Solve:
    """A finished `tikho solve`."""

    folder: Path
    wall: float  # of the whole process, launcher included

    @cached_property
    def summary(self) -> Any:
        return json.loads((self.folder / "summary.json").read_text())

    @property
    def seconds(self) -> float:
        """Compute time: all but reading and writing."""
        phases = self.summary["seconds"]
        return float(phases["total"] - phases["read"] - phases["write"])

    def array(self, name: str) -> Array:
        return np.asarray(np.load(self.folder / f"{name}.npy"))

    def table(self, name: str) -> Any:
        """A CSV file's columns, by name."""
        return np.genfromtxt(self.folder / f"{name}.csv", delimiter=",", names=True, ndmin=1)


@dataclass(frozen=True)
class Row:
    """One comparison. It meets its target if theirs / ours reaches it, with the error within tolerance."""

    work: str
    peer: str
    ours: Solve | float
    theirs: float
    target: float | None = None
    error: float | None = None  # ours, against the peer or an exact answer
    tolerance: float = math.inf
    flops: float | None = None  # done in our time: shown as a share of the DGEMM rate
    traffic: float | None = None  # bytes moved in our time: shown as a share of the memory bandwidth
    unit: str = "s"

    @property
    def cost(self) -> float:
        return self.ours.seconds if isinstance(self.ours, Solve) else self.ours

    @property
    def ratio(self) -> float:
        return self.theirs / self.cost

    @property
    def accurate(self) -> bool:
        return self.error is None or self.error <= self.tolerance


@dataclass(frozen=True)
class Bench:
    build: Path
    launcher: str
    processes: int
    scratch: Path  # emptied after each case
    data: Path | None  # the public data; a case that needs it yields nothing without it

    def launch(self, program: str, *arguments: object, processes: int | None = None) -> Timed[str]:
        """Runs a program of the build folder with one BLAS thread a process, and gives what it prints."""
        command = [*shlex.split(self.launcher), "-n", str(processes or self.processes)]
        command += [str(self.build / program), *map(str, arguments)]
        environment = {**os.environ, **threads(1)}
        return timed(
            lambda: subprocess.check_output(command, stdin=subprocess.DEVNULL, env=environment, text=True)
        )

    def tikho(self, *arguments: object, processes: int | None = None) -> Timed[str]:
        return self.launch("tikho", *arguments, processes=processes)

    def solve(self, *arguments: object, processes: int | None = None, repeats: int = 1) -> Solve:
        """The fastest of some runs of `tikho solve`."""

        def once() -> Solve:
            folder = Path(mkdtemp(dir=self.scratch)) / "run"
            done = self.tikho("solve", "--quiet", "--out", folder, *arguments, processes=processes)
            return Solve(folder, done.seconds)

        return min((once() for _ in range(repeats)), key=lambda run: run.seconds)

    def driver(self, name: str, *arguments: object, processes: int | None = None) -> Any:
        """Runs the program made from bench/NAME.c, whose last line of output is JSON."""
        output = self.launch(f"bench/{name}", *arguments, processes=processes).value
        return json.loads(output.splitlines()[-1])

    def save(self, **arrays: ArrayLike) -> list[Path]:
        """Writes each array as NAME.npy, and gives the paths in order."""
        for name, values in arrays.items():
            np.save(self.scratch / f"{name}.npy", values)
        return [self.scratch / f"{name}.npy" for name in arrays]

    @cached_property
    def limits(self) -> dict[str, float]:
        """The "flops" of DGEMM and the "bytes" read from memory each second, by all processes together."""
        return dict(self.driver("machine_limits"))

    @cached_property
    def idle_memory_mb(self) -> float:
        """A process's peak on a tiny problem."""
        return float(self.solve("--problem", "shaw", "--size", 8).summary["peak_memory_mb"])

    def memory_mb(self, run: Solve) -> float:
        """All processes together, above an idle run, counting each as the largest."""
        return float(run.summary["processes"] * (run.summary["peak_memory_mb"] - self.idle_memory_mb))


Case = Callable[[Bench], Iterable[Row]]
