"""The part of trial.py that holds the iterative routes against the dense one."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
import pandas as pd

from common import Array
from trial_problems import WHITE, Noise, Problem

METHODS = ("lsqr", "partial")


def compare(problem: Problem, levels: Array, seed: int, noises: list[Noise]) -> pd.DataFrame:
    """For each noise and level, each method's error over svd's; NaN if it ran out of iterations."""
    B = np.hstack([problem.data(levels, seed + k, noise) for k, noise in enumerate(noises)])
    dense = np.asarray(problem.solve(B, method="svd").targets["error"])
    table = pd.DataFrame({"noise": np.repeat([noise.name for noise in noises], len(levels))})
    for method in METHODS:
        run = problem.solve(B, method=method)
        settled = all(warning["code"] != "unsettled" for warning in run.summary["warnings"])
        table[method] = np.asarray(run.targets["error"]) / dense if settled else np.nan
    return table.assign(problem=problem.name)


def over_svd(problems: Iterable[Problem], levels: Array, seed: int, noises: list[Noise]) -> pd.DataFrame:
    """White noise is solved alone, since the other kinds would take an iteration further than it needs."""
    along_rows = [noise for noise in noises if not noise.across]
    return pd.concat(compare(p, levels, seed, kinds) for p in problems for kinds in ([WHITE], along_rows))


def geometric_mean(ratios: pd.Series[float]) -> float:
    return float(np.exp(np.mean(np.log(ratios.dropna())))) if ratios.notna().any() else np.nan
