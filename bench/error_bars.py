"""The seeded trial of error bars. Prints Markdown, and fails if they cover too little or too much.

Each truth is drawn from the prior that the penalty stands for, and is solved with default settings.
A figure is the share of unknowns that lie within 1.96 times x_std of the truth, which should be 95%.
"""

from __future__ import annotations

import argparse
import sys
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import toeplitz
from scipy.sparse import load_npz

import tikho

Array = NDArray[np.float64]
LEVELS = (1e-3, 1e-2, 1e-1)
LEAST, MOST = 0.9, 0.98
# The first five set the one constant of the error bars. The others are held out.
PROBLEMS = (
    "shaw 200", "phillips 200", "gravity 200", "heat 200", "blur 14",
    "i_laplace 200", "gravity:depth=0.1 300", "spectrum:decay=power,condition=1e4 400x80", "tomo:span=90 12",
    "collinear 300x30",
)  # fmt: skip


@dataclass(frozen=True)
class Setting:
    name: str
    correlation: float = 0
    options: dict[str, Any] = field(default_factory=dict)
    stated: bool = False  # as a covariance
    each_alone: bool = False  # the options take one target


SETTINGS = (
    Setting("white"),
    Setting("AR(1), 0.5", 0.5),
    Setting("AR(1), 0.9", 0.9),
    Setting("0.9, --ar1 0.9", 0.9, {"ar1": 0.9}),
    Setting("0.9, --covariance", 0.9, stated=True),
    Setting("white, diff1", 0, {"penalty": "diff1"}),
    Setting("0.9, diff1", 0.9, {"penalty": "diff1"}),
)
SLOW_SETTINGS = (
    Setting("0.9, --ar1 auto", 0.9, {"ar1": "auto"}, each_alone=True),
    Setting("white, lsqr", 0, {"method": "lsqr"}),
    Setting("0.9, lsqr", 0.9, {"method": "lsqr"}),
)


def matrices() -> Iterator[tuple[str, Array]]:
    for name in PROBLEMS:
        family, size = name.split()
        A = tikho.problem(family, tuple(map(int, size.split("x")))).A
        yield name, A @ np.eye(A.shape[1])


def coverage(A: Array, setting: Setting, level: float, draws: int, random: np.random.Generator) -> float:
    m, n = A.shape
    X = random.standard_normal((n, draws))
    if "penalty" in setting.options:
        X = np.cumsum(X, axis=0)
    C = toeplitz(setting.correlation ** np.arange(m)) * level**2 * np.mean((A @ X) ** 2)
    B = A @ X + np.linalg.cholesky(C) @ random.standard_normal((m, draws))
    options = setting.options | ({"covariance": C} if setting.stated else {})
    covered = []
    for targets in np.split(np.arange(draws), draws if setting.each_alone else 1):
        result = tikho.solve(A, B[:, targets], uncertainty=True, **options)
        covered.append(np.mean(abs(result.x - X[:, targets]) < 1.96 * result.x_std))
    return float(np.mean(covered))


def sampled_resolution(data: Path) -> bool:
    """Against the exact one of the Australian tomography, at its authors' alpha."""
    folder = data / "inverse/australia"
    A, L, b = load_npz(folder / "A.npz"), load_npz(folder / "L.npz"), np.load(folder / "b.npy")
    exact, sampled = (
        np.asarray(tikho.solve(A, b, penalty=L, alpha=0.015**2, uncertainty=True, method=method).resolution)
        for method in ("factor", "lsqr")
    )
    touched = np.asarray(abs(A).sum(0)).ravel() > 0
    error = np.median(abs(sampled[touched] / exact[touched] - 1))
    zeros = np.sum(sampled[~touched] == 0)
    print(f"The median error is {error:.1%}, and {np.sum(sampled < 0)} values are negative.")
    print(f"Of {np.sum(~touched)} unknowns that no datum touches, {zeros} have exactly 0.")
    return bool(error <= 0.1 and sampled.min() >= 0 and zeros == np.sum(~touched))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=20, help="at each level of noise")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--slow", action="store_true", help="try --ar1 auto and sampled error bars instead")
    parser.add_argument("--resolution", type=Path, metavar="DATA", help="try it instead, on this public data")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", tikho.SolverWarning)
    if arguments.resolution:
        return 0 if sampled_resolution(arguments.resolution) else 1
    random = np.random.default_rng(arguments.seed)
    settings = SLOW_SETTINGS if arguments.slow else SETTINGS
    print("| problem |", " | ".join(setting.name for setting in settings), "|")
    print("|---" * (1 + len(settings)) + "|")
    rows = []
    for name, A in matrices():
        figures = [[coverage(A, s, level, arguments.draws, random) for level in LEVELS] for s in settings]
        rows.append(np.mean(figures, axis=1))
        print(f"| {name} |", " | ".join(f"{share:.0%}" for share in rows[-1]), "|", flush=True)
    pooled = np.mean(rows, axis=0)
    print("| all |", " | ".join(f"{share:.1%}" for share in pooled), "|")
    return 0 if np.all((pooled >= LEAST) & (pooled <= MOST)) else 1


if __name__ == "__main__":
    sys.exit(main())
