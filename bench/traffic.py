"""Counts what each route sends on 2 to 16 processes, and prints it beside the model of docs/scaling.md.

Every message goes over loopback TCP, as one write, and Linux counts each process's writes and their bytes.
That needs Open MPI 4. Its own monitoring cannot serve, as it misses the persistent sends of PETSc.
"""

from __future__ import annotations

import argparse
import json
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from math import log2, sqrt
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from common import Array

SETTINGS = {
    "pml": "ob1",
    "btl": "self,tcp",
    "btl_tcp_if_include": "lo",
    "btl_tcp_eager_limit": "4000000",
    "btl_tcp_max_send_size": "4000000",
    "mpi_yield_when_idle": "1",
}
COUNTING = '"$@"; grep -E "wchar|syscw" /proc/$$/io > "io.$OMPI_COMM_WORLD_RANK"'


def count(program: Path, processes: int, arguments: str) -> Array:
    """Words and messages, as the mean over the processes; and iterations."""
    launcher = ["mpirun", "--oversubscribe", "--bind-to", "none", "-n", str(processes)]
    launcher += [word for name, value in SETTINGS.items() for word in ("--mca", name, value)]
    with TemporaryDirectory() as name:
        folder = Path(name)
        solve = [str(program.resolve()), "solve", "--quiet", "--out", "run", "--problem", *arguments.split()]
        command = [*launcher, "sh", "-c", COUNTING, "sh", *solve]
        subprocess.run(command, cwd=folder, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, check=True)
        iterations = json.loads((folder / "run/summary.json").read_text())["iterations"]
        written, writes = np.sum([np.loadtxt(counts, usecols=1) for counts in folder.glob("io.*")], axis=0)
        results = sum(file.stat().st_size for file in folder.glob("run/*"))
    return np.array([(written - results) / 8 / processes, writes / processes, iterations])


def core(k: int, p: int, products: int) -> Array:
    """The factored SVD of order k, and some products with its vectors."""
    rows = max(r for r in range(1, int(sqrt(p)) + 1) if p % r == 0)
    edges, others = (rows + p // rows - 2) / p, 1 - 1 / p
    words = k * k * ((1.5 + products / 4) * edges + (2 / p + products / 32 / p) * others) + 400 * k * others
    return np.array([words, 5 * k * edges + 10 * (p - 1) + products * k / 32 / p])


def step(ghosts: float, neighbours: float, reductions: int, p: int) -> Array:
    return np.array([2 * ghosts, 2 * neighbours + reductions * log2(p)])


@dataclass(frozen=True)
class Case:
    """The traffic of one solve less that of another; for each iteration, if there are any."""

    name: str
    solve: str
    less: str
    model: Callable[[int], Array]


def dense(name: str, size: str, method: str, model: Callable[[int], Array]) -> Case:
    solve = f"spectrum:condition=10 --method {method} --alpha 1e-3 --size "
    return Case(name, solve + size, solve + "4x4", model)


def iterative(name: str, problem: str, model: Callable[[int], Array]) -> Case:
    solve = f"{problem} --method lsqr --alpha 1e-5 --max-iter "
    return Case(name, solve + "48", solve + "16", model)


def condensed(squares: float, p: int) -> Array:
    return np.array([squares * 512**2 * (1 - 1 / p), 0])


# A known truth costs a third product, beside those that give beta and x. Refinement costs `gram` four more.
CASES = (
    dense("`svd`, 512 × 512", "512x512", "svd", lambda p: core(512, p, 3)),
    dense("`svd`, 8192 × 512", "8192x512", "svd", lambda p: core(512, p, 3) + condensed(1 + 1 / p, p)),
    dense("`gram`, 8192 × 512", "8192x512", "gram", lambda p: core(512, p, 7) + condensed(2, p)),
    iterative(
        "`lsqr` step, tomography 64²", "tomo --size 64", lambda p: step(4096 * (1 - 1 / p), p - 1, 2, p)
    ),
    iterative(
        "`lsqr` step, blur 128² of radius 3",
        "blur:storage=sparse,radius=3 --size 128x128",
        lambda p: step(2 * 3 * 128 * (1 - 1 / p), 2 * (1 - 1 / p), 2, p),
    ),
    iterative(
        "`lsqr` step with `diff1`, tomography 64²",
        "tomo --size 64 --penalty diff1",
        lambda p: step((4096 + 64) * (1 - 1 / p), p - 1 + 2 * (1 - 1 / p), 2, p),
    ),
    Case(
        "`partial` product, tomography 48²",
        "tomo --size 48 --method partial --rank 30",
        "tomo --size 48 --method partial --rank 5",
        lambda p: step(2304 * (1 - 1 / p), p - 1, 2, p),
    ),
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", type=Path, default=Path("build/tikho"))
    program = parser.parse_args().program
    counts = (2, 4, 8, 16)
    print("| counted (model) | |", " | ".join(f"P = {p}" for p in counts), "|")
    print("|---" * (2 + len(counts)) + "|")
    for case in CASES:
        added = [count(program, p, case.solve) - count(program, p, case.less) for p in counts]
        for i, label in enumerate((f"{case.name} | words", " | messages")):
            pairs = (
                (more[i] / max(1, more[2]), case.model(p)[i]) for more, p in zip(added, counts, strict=True)
            )
            print("|", label, "|", " | ".join(f"{a:,.0f} ({b:,.0f})" for a, b in pairs), "|", flush=True)


if __name__ == "__main__":
    main()
