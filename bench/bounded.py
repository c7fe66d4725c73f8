"""The seeded trial of the choice of alpha under x >= 0. Prints Markdown, and needs the Python package.

A figure is the error of x over the least on a grid of bounded solutions. The trial compares the default with
the bounded solution at the alpha that was chosen without bounds, and fails if its mean is higher.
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
LEVELS = (1e-3, 1e-2, 5e-2)


def problems() -> Iterator[tuple[str, Any, Array, tuple[int, ...]]]:
    for name in ("shaw", "phillips", "deriv2", "heat", "gravity", "baart", "foxgood"):
        p = tikho.problem(name, size=80)
        t = np.linspace(0, 1, 80)
        peaks = np.exp(-(((t - 0.35) / 0.025) ** 2)) + 0.5 * np.exp(-(((t - 0.6) / 0.05) ** 2))
        yield name, p.A, np.maximum(p.x_true, 0), p.shape
        yield f"{name}, peaks", p.A, peaks, p.shape
    images: list[tuple[str, dict[str, Any]]] = [("tomo", {"angles": 6}), ("blur", {}), ("seismic", {})]
    for name, settings in images:
        for truth in ("phantom", "spiky"):
            p = tikho.problem(name, size=12, truth=truth, **settings)
            yield f"{name}, {truth}", p.A, np.maximum(p.x_true, 0), p.shape


def ratios(A: Any, x: Array, b: Array, **options: Any) -> tuple[float, float]:
    """Of the unbounded problem's alpha, and of the default."""
    alpha = float(tikho.solve(A, b, **options).alpha)
    bounded = {"lower": 0, "truth": x, **options}
    chosen = tikho.solve(A, b, **bounded).summary["solutions"][0]["error"]
    if alpha == 0:
        return 1, 1
    errors = tikho.solve(A, b, alpha=alpha * np.logspace(2, -4, 13), select="none", **bounded).sweep["error"]
    best = min(errors.min(), chosen)
    return errors[4] / best, chosen / best


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=5, help="at each level of noise")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--correlation", type=float, default=0, help="of neighbours in the noise")
    parser.add_argument("--penalty", default="identity")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", tikho.SolverWarning)
    random, found = np.random.default_rng(arguments.seed), {}
    for name, A, x, shape in problems():
        clean, rows = A @ x, []
        for level in np.repeat(LEVELS, arguments.draws):
            noise = lfilter([1], [1, -arguments.correlation], random.normal(size=len(clean)))
            b = clean + noise * level * np.linalg.norm(clean) / np.linalg.norm(noise)
            rows.append(ratios(A, x, b, penalty=arguments.penalty, shape=shape))
        found[name] = np.array(rows)
    found["all"] = np.vstack(list(found.values()))
    print("| problem | alpha without bounds: mean, 95th percentile | default | 20% better | 20% worse |")
    print("|---" * 5 + "|")
    for name, figures in found.items():
        cells = [f"{column.mean():.2f}, {np.quantile(column, 0.95):.2f}" for column in figures.T]
        change = figures[:, 1] / figures[:, 0]
        print(
            f"| {name} |",
            " | ".join(cells),
            f"| {np.mean(change < 1 / 1.2):.1%} | {np.mean(change > 1.2):.1%} |",
        )
    without, default = found["all"].mean(axis=0)
    return 0 if default <= without else 1


if __name__ == "__main__":
    sys.exit(main())
