"""A run as a batch job: plans, streaming, signals, checkpoints, and output that is all or nothing."""

from __future__ import annotations

import contextlib
import os
import pty
import resource
import shutil
import signal
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pytest
from conftest import TIMEOUT, Run, Tikho
from kills import assert_same, kill_and_resume
from numpy.testing import assert_allclose

SMALL = ["solve", "--problem", "shaw", "--size", "32"]
LONG = ["--problem", "tomo", "--size", "40", "--method", "lsqr", "--alpha", "1e-2:1e2:5"]


def contents(folder: Path) -> dict[str, bytes]:
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@contextlib.contextmanager
def under_way(tikho: Tikho, processes: int = 1) -> Iterator[subprocess.Popen[str]]:
    """A long run into the folder `run`, from its first checkpoint on."""
    with tikho.start("solve", *LONG, "--out", "run", "--checkpoint-every", 0, processes=processes) as job:
        try:
            deadline = time.monotonic() + TIMEOUT
            while not (tikho.directory / "run/checkpoint.tikho").exists():
                assert job.poll() is None and time.monotonic() < deadline
                time.sleep(0.001)
            yield job
        finally:
            job.terminate()
            job.send_signal(signal.SIGCONT)


def test_runs_take_fresh_folders(tikho: Tikho) -> None:
    tikho(*SMALL)
    assert "tikho-run.1" in tikho(*SMALL).stdout
    assert sorted(os.listdir(tikho.directory)) == ["tikho-run", "tikho-run.1"]


def test_overwrite_replaces_the_run_and_nothing_else(tikho: Tikho) -> None:
    run = Run(tikho.directory / "deep/run")
    tikho(*SMALL, "--out", run.folder, "--save-path")
    (run.folder / "notes.txt").write_text("mine")
    assert "--overwrite" in tikho.refused(*SMALL, "--out", run.folder)
    tikho(*SMALL, "--out", run.folder, "--overwrite", "--alpha", 1)
    assert run.solution["alpha"] == 1 and "path.npy" not in run.summary["files"]
    assert set(contents(run.folder)) == {"notes.txt", "summary.json", *run.summary["files"]}


@pytest.mark.parametrize(("name", "text"), [("x.npy", "mine"), ("summary.json", '{"mine": 1}')])
def test_overwrite_spares_a_folder_that_is_not_a_run(tikho: Tikho, name: str, text: str) -> None:
    (tikho.directory / name).write_text(text)
    assert name in tikho.refused(*SMALL, "--out", ".", "--overwrite")
    assert contents(tikho.directory) == {name: text.encode()}


def test_earlier_run_survives_an_overwrite_that_cannot_be_written(tikho: Tikho) -> None:
    tikho(*SMALL, "--out", "run")
    before = contents(tikho.directory / "run")

    def limit_files() -> None:
        resource.setrlimit(resource.RLIMIT_FSIZE, (8 << 20, 8 << 20))

    large = ["solve", "--problem", "shaw", "--size", 400, "--alpha", "1e-6:1:3000", "--save-path"]
    assert "path.npy" in tikho.refused(*large, "--out", "run", "--overwrite", preexec_fn=limit_files)
    assert contents(tikho.directory / "run") == before


def test_next_job_completes_a_move_that_was_cut_short(tikho: Tikho) -> None:
    old, new = tikho.solve(*SMALL[1:], "--save-path"), tikho.solve(*SMALL[1:], "--alpha", 1)
    staging = Path(shutil.copytree(new.folder, old.folder / ".summary.json.new"))
    (old.folder / "summary.json").rename(staging / ".replaced")
    (staging / "x.npy").rename(old.folder / "x.npy")
    assert "finished" in tikho(*SMALL, "--alpha", 1, "--out", old.folder, "--resume").stdout
    assert contents(old.folder) == contents(new.folder)


def test_second_job_on_a_folder_is_refused(tikho: Tikho) -> None:
    with under_way(tikho) as job:
        job.send_signal(signal.SIGSTOP)
        assert "another job" in tikho.refused(*SMALL, "--out", "run", "--overwrite")
        job.send_signal(signal.SIGTERM)
        job.send_signal(signal.SIGCONT)
        assert job.wait(TIMEOUT) == 75


def test_signal_through_the_launcher_stops_and_resume_continues(tikho: Tikho) -> None:
    run, command = Run(tikho.directory / "run"), ["solve", *LONG, "--out", "run"]
    with under_way(tikho, processes=2) as job:
        job.send_signal(signal.SIGUSR1)
        assert job.wait(TIMEOUT) == 75
    assert os.listdir(run.folder) == ["checkpoint.tikho"]
    assert "--resume" in tikho.refused(*command)
    assert "checkpoint" in tikho.refused(*command, "--resume", "--seed", 2, processes=2)

    damaged = Path(shutil.copytree(run.folder, tikho.directory / "damaged")) / "checkpoint.tikho"
    damaged.write_bytes(damaged.read_bytes()[:-100])
    assert "damaged" in tikho.refused("solve", *LONG, "--out", damaged.parent, "--resume", processes=2)

    tikho(*command, "--resume", processes=2)
    assert_same(run, tikho.solve(*LONG, "--resume", processes=2))
    finished = contents(run.folder)
    tikho(*command, "--resume", "--quiet")
    assert "other inputs or options" in tikho.refused(*command, "--resume", "--seed", 2)
    assert contents(run.folder) == finished and "checkpoint.tikho" not in finished


def test_a_few_seeded_kills(tikho: Tikho) -> None:
    kills = kill_and_resume(tikho, 6, names=["svd, penalty", "lsqr, penalty"])
    assert max(kill.repeated for kill in kills) < 0.35 and max(kill.done for kill in kills) > 0.7


def test_matrix_of_four_times_the_memory_streams(tikho: Tikho) -> None:
    random = np.random.default_rng(6)
    A = random.random((100_000, 160))
    b = A @ random.normal(size=160) + random.normal(size=len(A))
    arguments = [*tikho.save(A=A, b=b), "--alpha", 3, "--memory", A.nbytes // 4]
    assert "streamed" in tikho("solve", *arguments, "--dry-run").stdout
    run, idle = tikho.solve(*arguments), tikho.solve(*SMALL[1:])
    assert_allclose(run.x, np.linalg.solve(A.T @ A + 3 * np.eye(160), A.T @ b), atol=1e-9)
    assert run.summary["peak_memory_mb"] - idle.summary["peak_memory_mb"] < A.nbytes / 4 / 2**20


def test_plan_of_a_job_far_larger_than_this_machine(tikho: Tikho) -> None:
    large = ["solve", "--problem", "spectrum", "--size", "200000x200000", "--method", "svd", "--memory", "4G"]
    assert "1024, as a grid of 32 x 32" in tikho(*large, "--dry-run", "--processes", 1024).stdout
    assert "processes" in tikho.refused(*large)
    assert not os.listdir(tikho.directory)


@pytest.mark.parametrize("processes", [1, 2])
def test_bar_is_drawn_on_a_terminal_only(tikho: Tikho, processes: int) -> None:
    assert "\033" not in tikho(*SMALL, processes=processes).stderr
    screen, terminal = pty.openpty()
    tikho(*SMALL, processes=processes, stderr=terminal)
    os.close(terminal)
    shown = os.read(screen, 1 << 16).decode()
    os.close(screen)
    assert "read" in shown and "\033[2K" in shown
