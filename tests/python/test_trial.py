"""The short form of the trial of the rules, which fails if the default rule misses a bound."""

import subprocess
import sys
from pathlib import Path


def test_the_default_rule_stays_near_the_best_alpha() -> None:
    trial = Path(__file__).parents[2] / "bench" / "trial.py"
    command = [sys.executable, str(trial), "--short", "--seed", "1", "ill_posed", "correlated", "benign"]
    run = subprocess.run(command, capture_output=True, text=True, check=False)
    assert run.returncode == 0, run.stdout + run.stderr


def test_the_iterative_routes_choose_as_well_as_svd() -> None:
    trial = Path(__file__).parents[2] / "bench" / "trial.py"
    command = [sys.executable, str(trial), "--short", "--seed", "1", "routes"]
    run = subprocess.run(command, capture_output=True, text=True, check=False)
    assert run.returncode == 0, run.stdout + run.stderr
