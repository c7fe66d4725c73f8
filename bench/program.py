"""The program's own costs: its start, and how well --dry-run foresees its memory."""

from __future__ import annotations

import re
from collections.abc import Iterator

from common import Bench, Case, Row

ALLOWANCE = 0.05  # seconds that a tiny solve may add to MPI's start

FORESEEN = [
    "spectrum --size 40000x800 --method svd",
    "spectrum --size 40000x800 --select loo",
    "spectrum:condition=100 --size 40000x800 --method gram",
    "spectrum --size 800x30000 --method svd",
    "spectrum --size 30000x500 --folds 5",
    "spectrum --size 200000x400 --memory 80M",
    "tomo --size 192 --alpha 10",
    "tomo --size 160 --rank 1:50",
    "blur:storage=free --size 1024x1024 --alpha 0.01",
]


def start(bench: Bench) -> Iterator[Row]:
    ours = min(bench.solve("--problem", "shaw", "--size", 16).wall for _ in range(9))
    bare = min(bench.launch("bench/mpi_start").seconds for _ in range(9))
    yield Row("tiny solve, whole process", "MPI's start + 50 ms", ours, bare + ALLOWANCE, target=1)


def dry_run(bench: Bench) -> Iterator[Row]:
    for case in FORESEEN:
        arguments = ["--problem", *case.split()]
        plan = bench.tikho("solve", *arguments, "--dry-run").value
        estimate = float(re.findall(r"^memory +(\d+)", plan, re.MULTILINE)[0])
        peak = bench.solve(*arguments).summary["peak_memory_mb"]
        yield Row(
            case, "--dry-run", peak, estimate, error=abs(estimate / peak - 1), tolerance=0.25, unit="MiB"
        )


CASES: list[Case] = [start, dry_run]
