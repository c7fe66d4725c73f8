"""The part of trial.py that holds the iterative routes against the dense one."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
import scipy.sparse

from common import Array
from trial_problems import Noise, Problem, generate

METHODS = ("lsqr", "partial")
# lsqr decomposes a small dense matrix. It must estimate the spectrum of these, by their storage or size.
PROBED = ("tomo 24", "shaw 1700", "phillips 1700", "gravity 1700", "blur:truth=smooth 42")


def probed_problems(short: bool) -> Iterator[Problem]:
    for name in PROBED[:2] if short else PROBED:
        yield replace(generate(name), name=f"sparse {name}" if name.startswith(("tomo", "blur")) else name)


def compare(problem: Problem, levels: Array, seed: int, noises: list[Noise]) -> pd.DataFrame:
    """For each noise and level, each method's error over svd's; NaN if it ran out of iterations."""
    B = np.hstack([problem.data(levels, seed + k, noise) for k, noise in enumerate(noises)])
    dense = np.asarray(problem.solve(B, method="svd").targets["error"])
    if problem.name.startswith("sparse"):
        problem = replace(problem, A=scipy.sparse.csr_matrix(problem.A))
    table = pd.DataFrame({"noise": np.repeat([noise.name for noise in noises], len(levels))})
    for method in METHODS:
        run = problem.solve(B, method=method)
        settled = all(warning["code"] != "unsettled" for warning in run.summary["warnings"])
        table[method] = np.asarray(run.targets["error"]) / dense if settled else np.nan
    return table.assign(problem=problem.name)


def over_svd(problems: Iterable[Problem], levels: Array, seed: int, noises: list[Noise]) -> pd.DataFrame:
    return pd.concat((compare(p, levels, seed, noises) for p in problems), ignore_index=True)


def geometric_mean(ratios: pd.Series[float]) -> float:
    return float(np.exp(np.mean(np.log(ratios.dropna())))) if ratios.notna().any() else np.nan
