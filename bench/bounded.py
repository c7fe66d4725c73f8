"""The seeded trial of the choice of alpha under x >= 0. Prints Markdown, and needs the Python package.

A figure is the error of x over the least on a grid of bounded solutions. The trial compares the default with
the bounded solution at the alpha that was chosen without bounds. It fails if the default's mean is higher, or
if more than 0.5% of its figures are above 10.
"""

from __future__ import annotations

import argparse
import sys
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.signal import lfilter

import tikho

Array = NDArray[np.float64]
Case = tuple[str, Any, Array, tuple[int, ...]]
LEVELS = (1e-3, 1e-2, 5e-2)


def images(size: int, *families: tuple[str, dict[str, Any]]) -> Iterator[Case]:
    for name, settings in families:
        for truth in ("phantom", "spiky"):
            p = tikho.problem(name, size=size, truth=truth, **settings)
            yield ", ".join([name, *settings, truth]), p.A, np.maximum(p.x_true, 0), p.shape


def small_problems() -> Iterator[Case]:
    for name in ("shaw", "phillips", "deriv2", "heat", "gravity", "baart", "foxgood"):
        p = tikho.problem(name, size=80)
        t = np.linspace(0, 1, 80)
        peaks = np.exp(-(((t - 0.35) / 0.025) ** 2)) + 0.5 * np.exp(-(((t - 0.6) / 0.05) ** 2))
        yield name, p.A, np.maximum(p.x_true, 0), p.shape
        yield f"{name}, peaks", p.A, peaks, p.shape
    yield from images(12, ("tomo", {"angles": 6}), ("blur", {}), ("seismic", {}))


def large_problems() -> Iterator[Case]:
    """These take the iteration, and had no part in setting the rule's constants."""
    return images(48, ("tomo", {"angles": 20}), ("tomo", {"span": 120}), ("blur", {}))


def ratios(A: Any, x: Array, b: Array, grid: Array, **options: Any) -> tuple[float, float]:
    """Of the unbounded problem's alpha, and of the default. The grid is relative to the first, and has 1."""
    alpha = float(tikho.solve(A, b, **options).alpha)
    bounded = {"lower": 0, "truth": x, "tol": 1e-3, **options}
    chosen = tikho.solve(A, b, **bounded).summary["solutions"][0]["error"]
    centre = alpha or 1e-4 * float(np.sum((A @ x) ** 2) / (x @ x))  # for least squares
    errors = tikho.solve(A, b, alpha=centre * grid, select="none", **bounded).sweep["error"]
    best = min(errors.min(), chosen)
    return (errors[np.argmin(abs(grid - 1))] if alpha else chosen) / best, chosen / best


def digest(figures: Array) -> str:
    return f"{figures.mean():.2f}, {np.quantile(figures, 0.95):.2f}, {np.mean(figures > 10):.1%}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=5, help="at each level of noise")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--correlation", type=float, default=0, help="of neighbours in AR(1) noise")
    parser.add_argument("--average", type=int, default=1, help="neighbours in moving-average noise")
    parser.add_argument("--penalty", default="identity")
    parser.add_argument("--large", action="store_true", help="images of 48 x 48, with 1%% of noise or more")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", tikho.SolverWarning)
    random, found = np.random.default_rng(arguments.seed), {}
    grid = np.logspace(1, -3, 9) if arguments.large else np.logspace(2, -4, 13)
    method = "lsqr" if arguments.large else "auto"
    for name, A, x, shape in large_problems() if arguments.large else small_problems():
        clean, rows = A @ x, []
        for level in np.repeat(LEVELS[arguments.large :], arguments.draws):
            white = random.normal(size=len(clean))
            noise = lfilter(np.ones(arguments.average), [1, -arguments.correlation], white)
            b = clean + noise * level * np.linalg.norm(clean) / np.linalg.norm(noise)
            rows.append(ratios(A, x, b, grid, penalty=arguments.penalty, shape=shape, method=method))
        found[name] = np.array(rows)
    found["all"] = np.vstack(list(found.values()))
    print("| problem | without bounds: mean, 95th percentile, over 10× | default | 20% better | 20% worse |")
    print("|---" * 5 + "|")
    for name, figures in found.items():
        change = figures[:, 1] / figures[:, 0]
        shares = (f"{np.mean(moved):.1%}" for moved in (change < 1 / 1.2, change > 1.2))
        print("|", " | ".join([name, *map(digest, figures.T), *shares]), "|")
    without, default = found["all"].T
    return 0 if default.mean() <= without.mean() and np.mean(default > 10) <= 0.005 else 1


if __name__ == "__main__":
    sys.exit(main())
