"""The short form of the trial of the rules, which fails if the default rule misses a bound."""

import os
import re
import sys
from pathlib import Path

import numpy as np
import pytest
from conftest import ROOT, launch

import tikho


def trial(*parts: str) -> str:
    return launch([sys.executable, ROOT / "bench" / "trial.py", "--short", "--seed", 1, *parts])


def test_the_default_rule_stays_near_the_best_alpha() -> None:
    trial("ill_posed", "correlated", "images", "benign", "noise_free")


def test_the_iterative_routes_choose_as_well_as_svd() -> None:
    trial("routes")


@pytest.mark.skipif(not os.environ.get("TIKHO_TEST_DATA"), reason="needs the public data")
def test_the_error_of_a_coarse_grid_is_not_taken_for_signal() -> None:
    assert "lsqr" in trial("tooth")


def test_the_choice_under_bounds_gains_under_correlated_noise() -> None:
    launch([sys.executable, ROOT / "bench" / "bounded.py", "--draws", 1, "--seed", 1, "--correlation", 0.9])


@pytest.mark.skipif(not (Path(tikho.__file__).parents[2] / "bench").is_dir(), reason="needs a build folder")
def test_the_fit_of_the_constants_repairs_a_bad_one() -> None:
    options = "--set", "noise_quantile=0.95", "--rounds", 1, "--draws", 12, "--largest", 32, "--ablate"
    printed = launch([sys.executable, ROOT / "bench" / "fit_decay.py", "noise_quantile", *options])
    assert float(printed.split()[2].rstrip(",")) < 0.95
    losses = dict(re.findall(r"^\| ([^|]+) \| ([\d.]+) \| \d+ \|$", printed, re.MULTILINE))
    assert float(losses["the trend of a few coefficients"]) > float(losses["nothing"])


def test_one_weak_direction_among_many_strong_ones_is_damped() -> None:
    p = tikho.problem("seismic", size=10)
    exact = p.A @ p.x_true
    B = exact[:, None] + 0.01 * np.sqrt(np.mean(exact**2)) * np.random.default_rng(1).normal(size=(200, 40))
    ours, plain = (tikho.solve(p.A, B, truth=p.x_true, alpha=alpha).targets["error"] for alpha in (None, 0))
    assert ours.mean() < 0.5 * plain.mean()


def test_total_variation_is_near_the_best_alpha_on_images() -> None:
    options = "--short", "--part", "images", "--draws", 2, "--seed", 1
    launch([sys.executable, ROOT / "bench" / "variation_trial.py", *options])
