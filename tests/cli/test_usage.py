"""Help, and the one message that bad usage and bad input get."""

from __future__ import annotations

import os
import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from conftest import Tikho

REFUSALS = {
    "": "no command",
    "slove": "unknown command 'slove'",
    "solve": "nothing to solve",
    "solve A.npy b.npy b.npy": "one argument too many",
    "solve A.npy b.npy --lambda 1": "unknown option --lambda",
    "solve A.npy b.npy -log_view": "after --",
    "solve A.npy b.npy --alpha": "--alpha needs a value",
    "solve A.npy b.npy --out --quiet": "--out needs a value",
    "solve A.npy b.npy --alpha -1": "negative",
    "solve A.npy b.npy --alpha nan": "--alpha nan",
    "solve A.npy b.npy --alpha 1e-3:1": "number of points",
    "solve A.npy b.npy --alpha 0:1:5": "cannot reach 0",
    "solve A.npy b.npy --alpha 1 --alpha 2": "twice",
    "solve A.npy b.npy --rank 2.5": "whole number",
    "solve A.npy b.npy --rank 1:1e15": "at most",
    "solve A.npy b.npy --header B.npy": "name of an input",
    "solve A.npy b.npy --header '*.npy' --no-header b.npy": "both name b.npy",
    "solve A.npy b.npy --decimal dot": "point or comma",
    "solve A.npy b.npy --missing 1,": "such as -999",
    "solve --problem shaw --missing 1": "file of data",
    "solve A.npy b.npy --memory 4X": "such as 512M",
    "solve A.npy b.npy --alpha 1 --damp 1": "--alpha and --damp",
    "solve A.npy b.npy --resume": "--resume needs --out",
    "solve A.npy b.npy --draws 3": "not an option of solve",
    "solve A.npy b.npy --target y": "--target needs a table",
    "solve A.npy b.npy --select gcv --folds 3": "only --select cv",
    "solve A.npy b.npy --select none --uncertainty": "needs a chosen solution",
    "solve A.npy b.npy --use-svd svd --method lsqr": "has no effect",
    "solve A.npy b.npy --select best": "best",
    "solve A.npy b.npy --format xlsx": "xlsx",
    "solve A.npy b.npy --penalty diff3": "tv, l1 or a file",
    "solve A.npy b.npy --shape 2x2": "--shape has 4 cells, but A has 3 columns",
    "solve A.npy b.npy --weights short.npy": "short.npy is 5 x 1, but A has 8 rows",
    "solve A.npy b.npy --out A.npy/run": "cannot write A.npy/run",
    "generate shaw": "usage: tikho generate",
    "predict . A.npy --out p.npy": "no finished results",
}

# The bad value is in the last row, which the last process alone reads.
PARALLEL_REFUSALS = {
    "solve nan.npy b.npy": "nan.npy",
    "solve A.npy b.npy --sigma zero.npy": "zero.npy, row 8",
    "solve A.npy short.npy": "short.npy is 5 x 1, but A has 8 rows",
    "solve absent.npy b.npy": "absent.npy",
    "solve cut.npy b.npy": "cut.npy",
    "solve A.npy b.npy --unknown": "unknown option",
}


@pytest.mark.parametrize(
    ("line", "cause", "processes"),
    [(*case, 1) for case in REFUSALS.items()] + [(*case, 3) for case in PARALLEL_REFUSALS.items()],
)
def test_refusal_names_its_cause_and_leaves_nothing(
    tikho: Tikho, line: str, cause: str, processes: int
) -> None:
    A = np.arange(24.0).reshape(8, 3)
    files = tikho.save(
        A=A, b=np.ones(8), short=np.ones(5), zero=np.arange(8)[::-1], nan=np.where(A == 23, np.nan, A)
    )
    cut = tikho.directory / "cut.npy"
    cut.write_bytes(files[0].read_bytes()[:-8])
    assert cause in tikho.refused(*shlex.split(line), processes=processes)
    assert set(tikho.directory.iterdir()) == {*files, cut}


def test_copies_started_by_a_foreign_launcher_are_noticed(tikho: Tikho) -> None:
    environment = {**os.environ, "SLURM_STEP_NUM_TASKS": "4"}
    assert "4 separate copies" in tikho.refused("solve", "--problem", "shaw", env=environment)


def test_help_manual_and_docs_have_the_same_options(tikho: Tikho) -> None:
    options = set(re.findall(r"^  (--[a-z0-9-]+)", tikho("--help").stdout, re.MULTILINE))
    manual = tikho("--man").stdout.replace("\\-", "-")
    docs = (Path(__file__).parents[2] / "docs/options.md").read_text()
    assert len(options) > 50
    assert options == set(re.findall(r"^\.B (--[a-z0-9-]+)", manual, re.MULTILINE))
    assert options <= set(re.findall(r"--[a-z0-9-]+", docs))
    assert "--alpha" not in tikho("predict", "--help").stdout


def test_version_is_printed_once(tikho: Tikho) -> None:
    assert len(re.findall(r"^tikho \d", tikho("--version", processes=2).stdout, re.MULTILINE)) == 1
