"""The seeded trial of Huber's loss. Prints Markdown, and fails if outliers cost too much on some problem.

3% of the rows are off by 30 to 1000 deviations of the noise. A figure is the mean error of x over that of
least squares on the same data without them. Every fit chooses its own alpha.
"""

from __future__ import annotations

import argparse
import sys
import warnings

import numpy as np

import tikho

BOUND = 1.25
PROBLEMS = (
    ("shaw", 200), ("phillips", 200), ("deriv2", 200), ("heat", 200), ("gravity", 200), ("blur", 12),
    ("tomo", 10), ("seismic", 10),
)  # fmt: skip


def ratios(name: str, size: int, draws: int, random: np.random.Generator) -> tuple[float, float]:
    """Of Huber's loss, and of least squares."""
    p = tikho.problem(name, size=size)
    exact = p.A @ p.x_true
    m, deviation = len(exact), 0.01 * np.sqrt(np.mean(exact**2))
    errors = []
    for gross in np.geomspace(30, 1000, draws):
        clean = exact + deviation * random.normal(size=m)
        spoilt, rows = clean.copy(), random.choice(m, round(0.03 * m), replace=False)
        spoilt[rows] += gross * deviation * random.choice([-1, 1], len(rows))
        fits = tikho.solve(p.A, clean), tikho.solve(p.A, spoilt, loss="huber"), tikho.solve(p.A, spoilt)
        errors.append([np.linalg.norm(fit.x - p.x_true) for fit in fits])
    clean_error, huber_error, squares_error = np.mean(errors, axis=0)
    return huber_error / clean_error, squares_error / clean_error


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=10)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", tikho.SolverWarning)
    random, worst = np.random.default_rng(arguments.seed), 0.0
    print("| problem | huber | squares |\n|---|---|---|")
    for name, size in PROBLEMS:
        huber, squares = ratios(name, size, arguments.draws, random)
        print(f"| {name} {size} | {huber:.2f} | {squares:.1f} |", flush=True)
        worst = max(worst, huber)
    return 0 if worst <= BOUND else 1


if __name__ == "__main__":
    sys.exit(main())
