"""Kills runs in every phase, resumes them on any number of processes, and compares them with unbroken runs.

TIKHO_PROGRAM=build/tikho python3 tests/cli/kills.py 50

The victim signals itself, at a seeded tick of the clock of mishaps.c. Work is counted in progress reports.
"""

from __future__ import annotations

import argparse
import contextlib
import os
import pty
import random
import re
import shlex
import shutil
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from signal import SIGKILL, SIGTERM, SIGUSR1

import numpy as np
from conftest import TIMEOUT, Run, Tikho
from numpy.testing import assert_allclose

TOMO, SPECTRUM = "--problem tomo --size", "--problem spectrum:condition=1e3 --size"
CASES = {
    "svd": f"{SPECTRUM} 300x260 --method svd --alpha 1e-6:1:7 --save-path",
    "svd, tall": f"{SPECTRUM} 4000x100 --method svd --alpha 1e-6:1:7 --folds 3",
    "svd, penalty": f"{TOMO} 12 --method svd --penalty diff1 --alpha 1e-2:1e2:5 --uncertainty"
    " --recover checkerboard",
    "gram": "--problem spectrum:condition=10 --size 100x5000 --method gram --alpha 1e-3:1:4",
    "lsqr": f"{TOMO} 14 --method lsqr --alpha 1e-1:1e2:4 --ensemble 3",
    "lsqr, penalty": f"{TOMO} 12 --method lsqr --penalty diff1 --alpha 1:1e2:3 --select gcv --uncertainty",
    "lsqr, bounds": "--problem blur:storage=free --size 14 --method lsqr --lower 0 --alpha 1e-3",
    "lsqr, huber": f"{TOMO} 10 --method lsqr --loss huber --alpha 1",
    "partial": f"{TOMO} 14 --method partial --rank 1:40",
    "factor": f"{TOMO} 12 --method factor --penalty diff1 --alpha 1e-2:1e2:9 --select gcv",
    "weights": f"{TOMO} 10 --penalty diff1x --penalty diff1y*auto --select reml",
    "interior": f"{TOMO} 8 --method interior --penalty tv --alpha 1e-2:1:4",
    "pdhg": f"{TOMO} 10 --method pdhg --penalty tv --alpha 1e-1:1:2",
}
# Another process count may change an iteration by twice its tolerance, and a direct method by rounding.
ITERATIONS = {"lsqr": 2e-6, "partial": 2e-6, "weights": 2e-6, "interior": 2e-3, "pdhg": 2e-3}
ROUNDING = 1e-9
SIGNALS = {"SIGUSR1": SIGUSR1, "SIGTERM": SIGTERM, "SIGKILL": SIGKILL, "SIGKILL in a write": SIGKILL}
CHECKPOINTS = 20  # in an unbroken run
REPORT = re.compile(r"\033\[2K([\d:]+) ([a-z]+)")


@dataclass
class Attempt:
    status: int
    reports: list[tuple[int, str]]  # the tick and the phase of each
    said: str


def attempt(tikho: Tikho, arguments: list[object], processes: int, **variables: str) -> Attempt:
    """Runs the program under mishaps.c, on a terminal so that it shows every report."""
    command = tikho.command(*arguments, processes=processes)
    place = len(command) - len(arguments) - 1
    preload = Path(command[place]).parent / "tests" / "libmishaps.so"
    sanitizer = os.environ.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0"
    variables |= {"LD_PRELOAD": str(preload), "ASAN_OPTIONS": sanitizer}
    command[place:place] = ["env", *(f"{name}={value}" for name, value in variables.items())]
    screen, terminal = pty.openpty()

    def read_screen() -> str:
        shown = b""
        with contextlib.suppress(OSError):  # the terminal's last user has gone
            while more := os.read(screen, 1 << 16):
                shown += more
        return shown.decode()

    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL, "stderr": terminal}
    with ThreadPoolExecutor() as pool, subprocess.Popen(command, cwd=tikho.directory, **streams) as job:
        os.close(terminal)
        reading = pool.submit(read_screen)
        try:
            status = job.wait(TIMEOUT)
        finally:
            job.terminate()
        shown = reading.result()
    os.close(screen)
    reports = [
        (sum(int(part) * 60**power for power, part in enumerate(reversed(time.split(":")))), phase)
        for time, phase in REPORT.findall(shown)
    ]
    return Attempt(status, reports, "\n".join(line for line in shown.splitlines() if "\033" not in line))


def assert_close(run: Run, unbroken: Run, tolerance: float) -> None:
    assert set(os.listdir(run.folder)) == set(os.listdir(unbroken.folder))
    assert run.solution["rank"] == unbroken.solution["rank"] and run.warnings == unbroken.warnings
    assert_allclose(run.solution["alpha"], unbroken.solution["alpha"], rtol=tolerance)
    for path in unbroken.folder.glob("*.npy"):
        expected = np.load(path)
        scale = np.linalg.norm(expected)
        assert np.linalg.norm(run.array(path.stem) - expected) <= tolerance * scale, path.name


def assert_same(run: Run, unbroken: Run) -> None:
    """For a run that was resumed on as many processes."""
    assert_close(run, unbroken, 1e-12)
    assert run.solution["alpha"] == unbroken.solution["alpha"]
    assert_allclose(run.x, unbroken.x, rtol=0, atol=1e-12 * abs(unbroken.x).max())
    assert_allclose(run.table("sweep"), unbroken.table("sweep"), rtol=1e-9)


@dataclass
class Kill:
    case: str
    phase: str
    how: str
    processes: tuple[int, int]
    done: float  # the share of an unbroken run's reports that came before it
    repeated: float  # the share by which the two attempts together exceed that run


class Case:
    """One command, with its unbroken runs."""

    def __init__(self, tikho: Tikho, name: str, processes: int) -> None:
        self.tikho, self.name, self.processes = tikho, name, processes
        self.arguments: list[object] = ["solve", *shlex.split(CASES[name]), "--resume"]
        self.unbroken = self.fresh_run()
        self.reports = self.finish(self.unbroken, processes).reports
        self.phases = sorted({phase for _, phase in self.reports} - {"read"})

    def fresh_run(self) -> Run:
        return Run(Path(tempfile.mkdtemp(dir=self.tikho.directory)))

    def finish(self, run: Run, processes: int) -> Attempt:
        options = [*self.arguments, "--out", run.folder, "--checkpoint-every", 1e9]
        done = attempt(self.tikho, options, processes)
        assert done.status == 0, f"{self.name} on {processes}: {done.said}"
        return done

    def kill(self, phase: str, chance: random.Random) -> Kill | None:
        """Gives None if the run finished all the same."""
        how, number = chance.choice(list(SIGNALS.items()))
        tick = chance.choice([tick for tick, shown in self.reports if shown == phase])
        tick += 2 if number == SIGKILL else 1  # just after that report, or in time to stop at it
        writes = chance.randint(1, 12) if "write" in how else 0
        victim = chance.randrange(self.processes) if chance.random() < 0.3 else 0
        tick = tick * 2 // 3 + 1 if victim else tick  # only the first reads its clock to show progress
        run, period = self.fresh_run(), self.reports[-1][0] / CHECKPOINTS
        options = [*self.arguments, "--out", run.folder, "--checkpoint-every", period]
        first = attempt(self.tikho, options, self.processes, MISHAP=f"{victim} {tick} {writes} {number}")
        if first.status == 0:
            return None
        assert first.status == 75 or number == SIGKILL, first.said
        twin = self.fresh_run()
        shutil.copytree(run.folder, twin.folder, dirs_exist_ok=True)
        self.finish(twin, self.processes)
        assert_same(twin, self.unbroken)
        others = chance.choice([count for count in (1, 2, 3, 4) if count != self.processes])
        second = self.finish(run, others)
        assert_close(run, self.unbroken, ITERATIONS.get(self.name.split(",")[0], ROUNDING))
        whole, before, after = (len(reports) for reports in (self.reports, first.reports, second.reports))
        shown = first.reports[-1][1] if first.reports else "read"
        return Kill(
            self.name, shown, how, (self.processes, others), before / whole, (before + after) / whole - 1
        )


def kill_and_resume(tikho: Tikho, count: int, seed: int = 1, names: list[str] | None = None) -> list[Kill]:
    """Takes every phase of every case in turn, until it has broken so many runs."""
    chance = random.Random(seed)
    cases = [Case(tikho, name, chance.choice([1, 2, 3])) for name in names or CASES]
    targets = [(case, phase) for case in cases for phase in case.phases]
    kills: list[Kill] = []
    while len(kills) < count:
        for case, phase in chance.sample(targets, len(targets)):
            if len(kills) < count and (kill := case.kill(phase, chance)):
                kills.append(kill)
    return kills


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("count", type=int)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--case", action="append", choices=CASES)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        results = kill_and_resume(Tikho(Path(directory)), given.count, given.seed, given.case)
    print(f"{'case':15}{'phase':13}{'signal':20}processes  done  repeated")
    for k in sorted(results, key=lambda k: (k.case, k.done)):
        counts = f"{k.processes[0]} to {k.processes[1]}"
        print(f"{k.case:15}{k.phase:13}{k.how:20}{counts:10}{k.done:5.0%}{k.repeated:10.0%}")
    print("Every resumed run equals the unbroken one.")
