"""Times tikho beside its peers, and prints a Markdown table. Fails if a result is not accurate."""

from __future__ import annotations

import argparse
import importlib
import os
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from common import Bench, Case, Row, Solve, threads

AREAS = (
    "dense",
    "iterative",
    "reading",
    "inversions",
    "noise",
    "factorisation",
    "one_space",
    "program",
    "features",
    "several",
    "covariates",
    "variation",
    "variation",
    "bindings",
)
HEADINGS = ("work", "peer", "peer's", "ours", "whole process", "ratio", "target", "error", "share of limit")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=AREAS, help=f"AREA or AREA.CASE, of {', '.join(AREAS)}")
    parser.add_argument("--list", action="store_true", help="name the cases without running them")
    parser.add_argument("--build", type=Path, default=Path("build"), help="the build folder")
    parser.add_argument("--processes", type=int, default=2, help="ours, and threads for the peers")
    parser.add_argument(
        "--launcher", default=shutil.which("mpirun", path=Path(sys.prefix) / "bin") or "mpirun"
    )
    parser.add_argument(
        "--data", type=Path, default=os.environ.get("TIKHO_TEST_DATA"), help="the public data"
    )
    parser.add_argument("--scratch", type=Path, help="where to write inputs; some take gigabytes")
    return parser.parse_args()


def restart_with_fair_blas(count: int) -> None:
    """OpenBLAS reads its settings as it loads, so changing them takes a new interpreter."""
    forced_kernel = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")
    fair = {name: value for name, value in os.environ.items() if name not in forced_kernel} | threads(count)
    if fair != dict(os.environ):
        os.execve(sys.executable, sys.orig_argv, fair)


def find_cases(names: list[str]) -> Iterator[tuple[str, Case]]:
    for name in names:
        area, _, wanted = name.partition(".")
        cases: list[Case] = importlib.import_module(area).CASES
        chosen = [case for case in cases if wanted in ("", case.__name__)]
        if not chosen:
            sys.exit(f"no case {name}; see --list")
        yield from ((f"{area}.{case.__name__}", case) for case in chosen)


def figure(value: float) -> str:
    return f"{value:.3g}" if value < 1000 else f"{value:.0f}"


def share_of_limit(bench: Bench, row: Row) -> str:
    if row.flops:
        return f"{row.flops / row.cost / bench.limits['flops']:.0%} of DGEMM"
    if row.traffic:
        return f"{row.traffic / row.cost / bench.limits['bytes']:.0%} of bandwidth"
    return ""


def cells(bench: Bench, row: Row) -> tuple[str, ...]:
    return (
        row.work,
        row.peer,
        f"{figure(row.theirs)} {row.unit}",
        f"{figure(row.cost)} {row.unit}",
        f"{figure(row.ours.wall)} s" if isinstance(row.ours, Solve) else "",
        f"{figure(row.ratio)}×",
        "" if row.target is None else f"{row.target:g}×{'' if row.ratio >= row.target else ', missed'}",
        "" if row.error is None else f"{row.error:.0e}{'' if row.accurate else ', too large'}",
        share_of_limit(bench, row),
    )


def print_line(texts: tuple[str, ...]) -> None:
    print("|", " | ".join(texts), "|", flush=True)


def main() -> int:
    arguments = parse_arguments()
    restart_with_fair_blas(arguments.processes)
    cases = dict(find_cases(arguments.names))
    if arguments.list:
        print(*cases, sep="\n")
        return 0

    accurate = True
    with TemporaryDirectory(prefix="tikho-bench-", dir=arguments.scratch) as folder:
        scratch = Path(folder).resolve() / "case"
        bench = Bench(
            arguments.build.resolve(), arguments.launcher, arguments.processes, scratch, arguments.data
        )
        flops, traffic = bench.limits["flops"] / 1e9, bench.limits["bytes"] / 1e9
        print(f"{bench.processes} processes: DGEMM {flops:.0f} Gflop/s, memory {traffic:.0f} GB/s\n")
        print_line(HEADINGS)
        print_line(("---",) * len(HEADINGS))
        for case in cases.values():
            scratch.mkdir()
            for row in case(bench):
                print_line(cells(bench, row))
                accurate &= row.accurate
            shutil.rmtree(scratch)
    return 0 if accurate else 1


if __name__ == "__main__":
    sys.exit(main())
