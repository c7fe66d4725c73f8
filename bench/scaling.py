"""Solves one problem on several process counts, and writes scaling.csv and a plot of the efficiency.

Strong scaling keeps the problem: scaling.py --up-to 8 -- --problem tomo --size 256
Weak scaling grows it: {N} is N on one process and grows with their number; {N^0.5} with its square root:
                                  scaling.py --up-to 8 -- --problem spectrum --size {20000}x500
"""

from __future__ import annotations

import argparse
import csv
import json
import re
import shlex
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

GROWING = re.compile(r"\{(\d+)(?:\^([\d.]+))?\}")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    counts = parser.add_mutually_exclusive_group(required=True)
    counts.add_argument("--processes", type=lambda text: sorted(map(int, text.split(","))), help="as 1,2,6")
    counts.add_argument("--up-to", type=int, metavar="N", help="1, 2, 4, ... N processes")
    parser.add_argument("--program", default="build/tikho")
    parser.add_argument("--launcher", default="mpirun -n {processes}", help="default: %(default)s")
    parser.add_argument("--repeats", type=int, default=1, help="keep the fastest of so many runs")
    parser.add_argument("--out", type=Path, default=Path("tikho-scaling"))
    parser.add_argument("--check", type=int, metavar="N", help="only check the arguments, for a job of N")
    parser.add_argument("solve", nargs="+", help="the arguments of `tikho solve`, after --")
    arguments = parser.parse_args()
    if arguments.up_to:
        arguments.processes = sorted({2**k for k in range(arguments.up_to.bit_length())} | {arguments.up_to})
    if arguments.check and arguments.processes[-1] > arguments.check:
        parser.error(f"{arguments.processes[-1]} processes are more than the job's {arguments.check}")
    return arguments


def grown(argument: str, processes: int) -> str:
    return GROWING.sub(lambda size: str(round(int(size[1]) * processes ** float(size[2] or 1))), argument)


def solve_command(arguments: argparse.Namespace, processes: int, folder: str, *options: str) -> list[str]:
    solve = [grown(argument, processes) for argument in arguments.solve]
    return [arguments.program, "solve", "--quiet", "--out", folder, *options, *solve]


def check(arguments: argparse.Namespace) -> int:
    """The status of a dry run of the largest case. This node's memory says nothing of the job's."""
    processes = arguments.processes[-1]
    options = ["--dry-run", f"--processes={processes}"]
    if not any(argument.startswith("--mem") for argument in arguments.solve):
        options.append("--memory=1000T")
    with TemporaryDirectory() as folder:
        command = solve_command(arguments, processes, folder, *options)
        return subprocess.run(command, stdout=subprocess.DEVNULL, check=False).returncode


def measure(arguments: argparse.Namespace, processes: int) -> dict[str, float]:
    launcher = shlex.split(arguments.launcher.replace("{processes}", str(processes)))
    with TemporaryDirectory(dir=arguments.out) as folder:
        command = [*launcher, *solve_command(arguments, processes, folder)]
        done = subprocess.run(command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, check=False)
        if done.returncode not in (0, 3):  # a run cut short by --max-iter is still a fair timing
            raise SystemExit(f"{shlex.join(command)} ended with status {done.returncode}")
        summary = json.loads((Path(folder) / "summary.json").read_text())
    seconds = summary["seconds"]
    return {
        **{name: summary[name] for name in ("processes", "m", "n", "iterations", "peak_memory_mb")},
        **{f"{phase}_seconds": value for phase, value in seconds.items()},
        "compute_seconds": seconds["total"] - seconds["read"] - seconds["write"],
    }


def plot(rows: list[dict[str, float]], title: str, path: Path) -> None:
    try:
        from matplotlib.figure import Figure
    except ImportError:
        print("no plot, as Matplotlib is missing")
        return
    counts = [row["processes"] for row in rows]
    figure = Figure(figsize=(6, 4), layout="constrained")
    axes = figure.subplots()
    axes.axhline(1, color="grey", linestyle="--")
    axes.semilogx(counts, [row["efficiency"] for row in rows], "o-", color="#0072b2")
    axes.set(title=title, xlabel="processes", ylabel="parallel efficiency", ylim=(0, None))
    axes.set_xticks(counts, map(str, counts))
    axes.minorticks_off()
    figure.savefig(path)


def main() -> None:
    arguments = parse_arguments()
    if arguments.check:
        raise SystemExit(check(arguments))
    arguments.out.mkdir(parents=True, exist_ok=True)
    weak = any(GROWING.search(argument) for argument in arguments.solve)
    rows: list[dict[str, float]] = []
    costs = []  # constant under perfect scaling
    for processes in arguments.processes:
        runs = [measure(arguments, processes) for _ in range(arguments.repeats)]
        row = min(runs, key=lambda run: run["compute_seconds"])
        costs.append(row["compute_seconds"] * (1 if weak else processes))
        rows.append(row | {"efficiency": costs[0] / costs[-1]})
        print(
            f"{processes} processes: {row['compute_seconds']:.3g} s, efficiency {rows[-1]['efficiency']:.2f}"
        )
        with (arguments.out / "scaling.csv").open("w", newline="") as file:
            table = csv.DictWriter(file, list(rows[0]))
            table.writeheader()
            table.writerows(rows)
    plot(rows, "Weak scaling" if weak else "Strong scaling", arguments.out / "scaling.png")


if __name__ == "__main__":
    main()
