"""tikho bench."""

import signal
import time

import numpy as np
import pandas as pd
import pytest
from browser import view
from conftest import TIMEOUT, Run, Tikho


def bench(tikho: Tikho, out: str, *arguments: object, processes: int = 1) -> pd.DataFrame:
    tikho("bench", "--out", out, *arguments, processes=processes)
    return Run(tikho.directory / out).table("bench")


def test_groups_solve_every_case_as_solve_does(tikho: Tikho) -> None:
    lists = ("--problem", "shaw,heat", "--size", "40,64", "--method", "svd,lsqr", "--select", "gcv,loo")
    table = bench(tikho, "study", *lists, "--draws", 2, "--max-iter", 100, "--processes", 2, processes=4)
    assert list(table["case"]) == list(range(32))
    assert set(table["processes"]) == {2}
    # heat has tiny columns, and with so few rows lsqr cannot rule out that they hold signal.
    doubtful = (table["problem"] == "heat") & (table["method"] == "lsqr")
    assert set(table["status"][~doubtful]) == {"ok"}
    assert set(table["status"][doubtful]) == {"unconverged"}

    row = table.query("problem == 'heat' and size == 64 and method == 'svd' and rule == 'loo'").iloc[1]
    alone = tikho.solve("--problem", "heat", "--size", 64, "--method", "svd", "--select", "loo", "--seed", 2)
    assert row["alpha"] == pytest.approx(alone.solution["alpha"], rel=1e-6)
    assert row["error"] == pytest.approx(alone.solution["error"], rel=1e-6)
    assert row["best_error"] == pytest.approx(alone.table("sweep")["error"].min(), rel=1e-6)

    seen = view(tikho.directory / "study/report.html")
    assert "32 of 32 cases were solved" in seen["text"]
    assert "unknowns" in seen["figures"]["Error against the truth"]["labels"]


def test_an_impossible_combination_gets_a_row(tikho: Tikho) -> None:
    case = ("--problem", "heat", "--size", 20, "--penalty", "diff1", "--alpha", "0.01,1")
    table = bench(tikho, "study", *case, "--method", "svd,lsqr", "--select", "gcv,reml")
    assert list(table["status"] == "refused") == list((table["method"] == "lsqr") & (table["rule"] == "reml"))
    assert "3 of 4 cases were solved" in view(tikho.directory / "study/report.html")["text"]


def test_study_of_files_measures_errors_against_the_truth(tikho: Tikho) -> None:
    random = np.random.default_rng(1)
    A, x = random.normal(size=(50, 5)), random.normal(size=5)
    *files, truth = tikho.save(A=A, b=A @ x, x=x)
    options = ("--truth", truth, "--noise-level", 0.01, "--draws", 3, "--select", "gcv,discrepancy")
    table = bench(tikho, "study", *files, *options, processes=2)
    assert set(table["status"]) == {"ok"}
    assert table["error"].nunique() == 6
    assert (table["error"] < 0.05).all()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (("--problem", "shaw,shwa"), "shwa"),
        (("--problem", "shaw", "--select", "gcv,gvc"), "gvc"),
        (("--problem", "shaw", "--processes", 2), "the job has 1"),
    ],
)
def test_bad_options_are_refused_before_any_case_runs(
    tikho: Tikho, options: tuple[object, ...], words: str
) -> None:
    assert words in tikho.refused("bench", *options, "--out", "study")
    assert not (tikho.directory / "study").exists()


def test_a_stopped_study_resumes_from_its_rows(tikho: Tikho) -> None:
    cases = ("--problem", "shaw", "--size", 48, "--draws", 60)
    journal = tikho.directory / "broken/bench.partial.csv"
    with tikho.start("bench", "--out", "broken", *cases) as job:
        deadline = time.monotonic() + TIMEOUT
        while not (journal.exists() and journal.read_text().count("\n") > 2) and time.monotonic() < deadline:
            time.sleep(0.002)
        job.send_signal(signal.SIGUSR1)
        job.communicate(timeout=TIMEOUT)
    assert job.returncode == 75
    early = pd.read_csv(journal, float_precision="round_trip")
    with journal.open("a") as file:
        file.write("59,shaw,48,au")  # as a killed job leaves it

    assert "--resume" in tikho.refused("bench", "--out", "broken", *cases)
    assert "other inputs" in tikho.refused("bench", "--out", "broken", *cases, "--resume", "--seed", 5)
    resumed = bench(tikho, "broken", *cases, "--resume", processes=2)
    assert list(resumed["solve_seconds"][: len(early)]) == list(early["solve_seconds"])
    assert list(resumed["error"]) == list(bench(tikho, "whole", *cases)["error"])
    assert not journal.exists()
    assert "already finished" in tikho("bench", "--out", "broken", *cases, "--resume").stdout
