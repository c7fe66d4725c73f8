"""Kills and resumes runs at seeded moments, and compares their results with those of unbroken runs.

TIKHO_PROGRAM=build/tikho python3 tests/cli/kills.py 50
"""

from __future__ import annotations

import argparse
import contextlib
import os
import random
import shlex
import signal
import subprocess
import tempfile
import time
from collections import Counter
from pathlib import Path

from conftest import TIMEOUT, Run, Tikho
from numpy.testing import assert_allclose

CASES = [
    "--problem tomo --size 40 --method lsqr --alpha 1e-1:1e2:9",
    "--problem tomo --size 32 --method lsqr",
    "--problem tomo --size 24 --method lsqr --penalty diff1 --alpha 1:1e2:5",
    "--problem tomo --size 24 --method partial --rank 1:60",
    "--problem spectrum --size 2000x200 --method svd --alpha 1e-8:1:20 --folds 6",
    "--problem spectrum --size 4000x300 --method svd --rank 1:300 --save-path",
    "--problem spectrum:condition=100 --size 8000x300 --method gram",
    "--problem tomo --size 20 --lower 0 --alpha 1e-1:1e1:5",
]


def signal_one_process(
    job: subprocess.Popen[str], processes: int, number: int, chance: random.Random
) -> None:
    with contextlib.suppress(ProcessLookupError, FileNotFoundError):  # it has finished
        children = Path(f"/proc/{job.pid}/task").glob("*/children")
        victims = [int(pid) for file in children for pid in file.read_text().split()]
        if processes == 1:
            job.send_signal(number)
        elif victims:
            os.kill(chance.choice(victims), number)


def assert_same(run: Run, unbroken: Run) -> None:
    assert all((run.folder / name).is_file() for name in unbroken.summary["files"])
    assert [run.solution[key] for key in ("alpha", "rank")] == [
        unbroken.solution[key] for key in ("alpha", "rank")
    ]
    assert_allclose(run.x, unbroken.x, rtol=0, atol=1e-12 * abs(unbroken.x).max())
    assert_allclose(run.table("sweep"), unbroken.table("sweep"), rtol=1e-9)


def kill_and_resume(tikho: Tikho, count: int, seed: int = 1) -> Counter[str]:
    """Breaks runs `count` times in all, some of them several times over, and tallies what each break left."""
    chance = random.Random(seed)
    tally: Counter[str] = Counter()
    references: dict[tuple[str, int], tuple[Run, float]] = {}
    while tally.total() < count:
        case, processes = chance.choice(CASES), chance.choice([1, 1, 1, 2, 3])
        options = [*shlex.split(case), "--resume", "--checkpoint-every", "0.02"]
        if (case, processes) not in references:
            start = time.monotonic()
            references[case, processes] = tikho.solve(*options, processes=processes), time.monotonic() - start
        unbroken, seconds = references[case, processes]

        run = Run(Path(tempfile.mkdtemp(dir=tikho.directory)))
        command = ["solve", *options, "--out", run.folder]
        for _ in range(min(chance.randint(1, 3), count - tally.total())):
            number = chance.choice([signal.SIGKILL, signal.SIGKILL, signal.SIGTERM, signal.SIGUSR1])
            with tikho.start(*command, processes=processes) as job:
                time.sleep(max(0, seconds - chance.random() * 1.2 * unbroken.summary["seconds"]["total"]))
                signal_one_process(job, processes, number, chance)
                job.communicate(timeout=TIMEOUT)
            if (run.folder / "summary.json").exists():
                assert_same(run, unbroken)
                break  # too late to count
            assert job.returncode != 0
            tally[
                f"{number.name}, {'a' if (run.folder / 'checkpoint.tikho').exists() else 'no'} checkpoint"
            ] += 1
        tikho(*command, processes=processes)
        assert_same(run, unbroken)
        assert set(os.listdir(run.folder)) == set(os.listdir(unbroken.folder))
    return tally


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("count", type=int)
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        for outcome, times in sorted(
            kill_and_resume(Tikho(Path(directory)), arguments.count, arguments.seed).items()
        ):
            print(f"{times:4} {outcome}")
    print("Every resumed run equals the unbroken one.")
