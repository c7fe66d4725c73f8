"""Attempts at one job: whether they get anywhere, and on nodes that differ."""

from __future__ import annotations

import shlex
from signal import SIGUSR1

import numpy as np
import pytest
from conftest import Run, Tikho
from kills import CASES, Attempt, attempt
from numpy.testing import assert_allclose

RESUME = ["--resume", "--checkpoint-every", 1e9, "--out"]


def stopped(tikho: Tikho, command: list[object], tick: int, processes: int = 1) -> Attempt:
    return attempt(tikho, [*command, *RESUME, "run"], processes, MISHAP=f"0 {tick} 0 {SIGUSR1}")


def test_short_attempts_finish_a_dense_reduction(tikho: Tikho) -> None:
    normal = np.random.default_rng(1).normal
    A, b = normal(size=(200, 190)), normal(size=200)
    command: list[object] = ["solve", *tikho.save(A=A, b=b), "--alpha", 1, "--method", "svd"]
    statuses: list[int] = []
    while len(statuses) < 12 and 0 not in statuses:
        statuses.append(stopped(tikho, command, 25, processes=1 + len(statuses) % 2).status)
    assert statuses == [75] * (len(statuses) - 1) + [0] and len(statuses) > 2
    assert_allclose(
        Run(tikho.directory / "run").x, np.linalg.solve(A.T @ A + np.eye(190), A.T @ b), atol=1e-11
    )


def test_work_is_kept_where_a_norm_rounds_across_a_power_of_two(tikho: Tikho) -> None:
    """One process loses the small entries of the first column in its sum, and two do not."""
    normal = np.random.default_rng(3).normal
    A, b = 0.01 * normal(size=(200, 190)), normal(size=200)
    A[:, 0] = np.r_[1 - 2**-53, np.zeros(99), np.full(100, 2**-28)]
    command: list[object] = ["solve", *tikho.save(A=A, b=b), "--alpha", 1, "--method", "svd"]
    reports = attempt(tikho, [*command, *RESUME, "whole"], 1).reports
    assert stopped(tikho, command, [tick for tick, phase in reports if phase == "reduce"][-3]).status == 75
    resumed = attempt(tikho, [*command, *RESUME, "run"], 2)
    assert resumed.status == 0 and len(resumed.reports) < len(reports) - 8
    assert_allclose(
        Run(tikho.directory / "run").x, np.linalg.solve(A.T @ A + np.eye(190), A.T @ b), atol=1e-12
    )


def test_attempt_that_gets_no_further_does_not_ask_for_another(tikho: Tikho) -> None:
    """Pivoting for heavy rows is a step that begins again."""
    normal = np.random.default_rng(2).normal
    files = tikho.save(A=normal(size=(60, 30)), b=normal(size=60), w=np.geomspace(1, 1e24, 60))
    command: list[object] = ["solve", *files[:2], "--weights", files[2], "--alpha", 1, "--penalty", "diff1"]
    assert stopped(tikho, command, 25).status == 75
    second = stopped(tikho, command, 25)
    assert second.status == 4 and "no progress" in second.said
    tikho(*command, *RESUME, "run")
    assert_allclose(Run(tikho.directory / "run").x, tikho.solve(*command[1:]).x, rtol=1e-12)


def test_path_that_no_attempt_can_finish_ends_the_job(tikho: Tikho) -> None:
    command: list[object] = ["solve", "--problem", "shaw", "--size", 400, "--alpha", "1e-6:1:4000"]
    command += ["--select", "gcv", "--save-path", "--memory", "6M"]
    ticks = [
        tick for tick, phase in attempt(tikho, [*command, *RESUME, "whole"], 1).reports if phase == "path"
    ]
    assert stopped(tikho, command, ticks[-len(ticks) // 4]).status == 75
    for tick in 17, ticks[-1] - ticks[0]:  # in the first batch, and in a later one
        again = stopped(tikho, command, tick)
        assert again.status == 4 and again.reports[-1][1] == "path"


def test_study_that_finishes_no_case_does_not_ask_for_another_attempt(tikho: Tikho) -> None:
    command = ["bench", "--problem", "shaw", "--size", 32, "--draws", 9, "--resume", "--out", "run"]
    statuses = [attempt(tikho, command, 1, MISHAP=f"0 {tick} 0 {SIGUSR1}").status for tick in (5, 100, 5)]
    assert statuses == [75, 75, 4]


@pytest.mark.parametrize("name", CASES)
def test_same_state_gives_the_same_checkpoint(tikho: Tikho, name: str) -> None:
    """A time, an address or unset padding in it would pass for progress."""
    command = ["solve", *shlex.split(CASES[name]), *RESUME]
    reports = attempt(tikho, [*command, "whole"], 1).reports
    for tick, _ in reports[len(reports) // 2], reports[-4]:
        folders = [tikho.directory / f"{tick}-{copy}" for copy in ("a", "longer")]
        for folder in folders:
            assert attempt(tikho, [*command, folder], 1, MISHAP=f"0 {tick} 0 {SIGUSR1}").status == 75
        assert len({(folder / "checkpoint.tikho").read_bytes() for folder in folders}) == 1


UNLIKE = [
    "--problem shaw --size 64",
    "--problem shaw --size 64 --steps auto --select gcv",
    "--problem tomo --size 9 --method lsqr --noise-correlation 0.8 --uncertainty",
    "--problem tomo --size 10 --method lsqr --penalty diff1 --select lcurve",
    "--problem tomo --size 10 --method lsqr --penalty diff1 --select quasi",
    "--problem tomo --size 10 --method factor --penalty diff1",
    "--problem tomo --size 10 --method partial --rank auto",
    "--problem tomo --size 10 --lower 0",
    "--problem tomo --size 8 --penalty diff1x --penalty diff1y*auto",
    "--problem tomo --size 8 --penalty tv",
]


@pytest.mark.parametrize("arguments", UNLIKE)
def test_processes_that_compute_differently_stay_together(tikho: Tikho, arguments: str) -> None:
    """Nodes differ in the last bit of log, exp and pow. An error of 1% sends them apart far more often."""
    done = attempt(tikho, ["solve", *shlex.split(arguments), *RESUME, "run"], 2, UNLIKE="0.01")
    assert done.status == 0, done.said
