"""The seeded trial of prediction. Prints Markdown, and fails if the default rule misses its bound.

Each problem is split several times into rows to fit and rows to predict. A figure is the mean squared error
on the latter, over that of the better of leave-one-out and ten folds of consecutive rows. It needs the Python
package, and the public tables if `--data` names their folder.
"""

from __future__ import annotations

import argparse
import sys
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.signal import lfilter

import tikho

Array = NDArray[np.float64]
Split = tuple[Array, Array, Array, Array]
Maker = Callable[[np.random.Generator], Split]
BOUND = 1.05
FUTURE = 2000
SHORT = ("lags, 5 ahead", "100×200, features 0.9, errors 0.5", "100×200, features 0.95, errors 0")


def autoregressive(random: np.random.Generator, rows: int, columns: int, correlation: float) -> Array:
    shocks = random.normal(size=(rows + 300, columns)) * np.sqrt(1 - correlation**2)
    return np.asarray(lfilter([1], [1, -correlation], shocks, axis=0)[300:])


def slow_features(m: int, n: int, features: float, errors: float, random: np.random.Generator) -> Split:
    X = autoregressive(random, m + FUTURE, n, features)
    y = X @ random.normal(size=n) * 0.5 / np.sqrt(n) + autoregressive(random, m + FUTURE, 1, errors)[:, 0]
    return X[:m], y[:m], X[m:], y[m:]


def lagged(horizon: int, random: np.random.Generator) -> Split:
    """The mean of a series over the next steps, from the last 10 values of it and of five others."""
    m, lags = 300, 10
    series = autoregressive(random, m + FUTURE + 100, 6, 0.9)
    series += 0.3 * random.normal(size=series.shape)
    X = np.lib.stride_tricks.sliding_window_view(series, lags, axis=0)[: m + FUTURE].reshape(m + FUTURE, -1)
    y = np.convolve(series[:, 0], np.ones(horizon) / horizon, "valid")[lags : lags + m + FUTURE]
    return X[:m], y[:m], X[m:], y[m:]


def held_out(X: Array, y: Array, random: np.random.Generator) -> Split:
    """A random quarter of the rows. The rest keep their order."""
    held = random.permutation(len(y)) < len(y) // 4
    return X[~held], y[~held], X[held], y[held]


def tables(folder: Path) -> dict[str, Maker]:
    meats = pd.read_csv(folder / "meats.csv")
    contents = ["water", "fat", "protein"]
    frames = {
        "diabetes": (pd.read_csv(folder / "diabetes.tab.txt", sep="\t"), "Y"),
        "prostate": (pd.read_csv(folder / "prostate.data", sep=r"\s+").drop(columns="train"), "lpsa"),
        "Hitters": (pd.read_csv(folder / "Hitters.csv").dropna().select_dtypes("number"), "Salary"),
        "gasoline": (pd.read_csv(folder / "gasoline.csv"), "octane"),
        "wine": (pd.read_csv(folder / "winequality-red.csv", sep=";"), "quality"),
        **{f"meats, {name}": (meats.drop(columns=contents).join(meats[name]), name) for name in contents},
        "meats, sorted by fat": (meats.drop(columns=["water", "protein"]).sort_values("fat"), "fat"),
    }
    return {
        name: partial(held_out, frame.drop(columns=target).to_numpy(float), frame[target].to_numpy(float))
        for name, (frame, target) in frames.items()
    }


def series() -> dict[str, Maker]:
    sizes = [(300, 10), (300, 60), (100, 200)]
    return {
        **{f"lags, {horizon} ahead": partial(lagged, horizon) for horizon in (1, 5, 20)},
        **{
            f"{m}×{n}, features {features}, errors {errors}": partial(slow_features, m, n, features, errors)
            for m, n in sizes
            for features, errors in [(0.95, 0.9), (0.9, 0.5), (0.95, 0), (0, 0.9)]
        },
    }


def error(split: Split, by_hand: bool = False, **options: Any) -> tuple[float, bool]:
    """The mean squared error on the held rows, and whether folds made the choice."""
    X, y, X_held, y_held = split
    if by_hand:
        X, y, X_held, y_held = X - X.mean(0), y - y.mean(), X_held - X.mean(0), y_held - y.mean()
    result = tikho.solve(X, y, intercept=not by_hand, **options)
    misses = X_held @ result.x + result.intercept - y_held
    return float(np.mean(misses**2)), result.summary["rule"] == "cv"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="the public data, with the folder regression/")
    parser.add_argument("--splits", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", default="", help="the problems whose names hold this")
    parser.add_argument("--method", default="auto", help="for the default rule")
    parser.add_argument("--short", action="store_true", help="three series and 6 splits, as in the tests")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", tikho.SolverWarning)
    ways: dict[str, dict[str, Any]] = {
        "loo": {"select": "loo", "method": "svd"},
        "runs": {"folds": 10, "method": "svd"},
        "default": {"method": arguments.method},
        "centred by hand": {"method": arguments.method, "by_hand": True},
    }
    print("| problem |", " | ".join(ways), "| the default took runs |\n" + "|---" * (len(ways) + 2) + "|")
    passed = True
    for name, make in {
        **(tables(arguments.data / "regression") if arguments.data else {}),
        **series(),
    }.items():
        if arguments.only not in name or (arguments.short and name not in SHORT):
            continue
        count = 6 if arguments.short else arguments.splits
        splits = [make(np.random.default_rng([arguments.seed, k])) for k in range(count)]
        means = np.mean([[error(split, **way) for way in ways.values()] for split in splits], axis=0)
        ratios = means[:, 0] / means[:2, 0].min()
        print(f"| {name} |", " | ".join(f"{r:.3f}" for r in ratios), f"| {means[2, 1]:.0%} |", flush=True)
        passed &= bool(ratios[2:].max() <= BOUND)
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
