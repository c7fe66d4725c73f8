"""The seeded trial of the choice of alpha for total variation. Prints Markdown, and needs the Python package.

A figure is the error of x over the least on a grid of four alphas a decade. Each trial draws a new piecewise
constant truth.
"""

from __future__ import annotations

import argparse
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np

import tikho
from common import Array

LEVELS = (3e-3, 1e-2, 3e-2, 1e-1)
GOOD = 1.25
Trial = tuple[Array, Array, dict[str, Any]]


def problems() -> Iterator[tuple[str, Any, tuple[int, ...]]]:
    cells = np.arange(100)
    yield "denoising, 100", np.eye(100), (100,)
    yield "blur, 100", np.exp(-0.5 * ((cells[:, None] - cells) / 2.5) ** 2), (100,)
    yield "random rows, 40×100", np.random.default_rng(0).standard_normal((40, 100)), (100,)
    for name in ("phillips", "deriv2", "heat", "gravity:depth=0.1"):
        yield f"{name}, 100", tikho.problem(name, size=100).A, (100,)
    yield "denoising, 14²", np.eye(196), (14, 14)
    for name, size in (
        ("tomo:angles=6", 14),
        ("seismic", 14),
        ("blur:width=1", 14),
        ("blur:width=1", (6, 6, 6)),
    ):
        p = tikho.problem(name, size=size)
        yield f"{name}, {'×'.join(map(str, p.shape))}", p.A, p.shape
    for name in ("tomo:angles=12", "blur:width=1.5"):
        yield f"{name}, 36×36", tikho.problem(name, size=36).A, (36, 36)


def blocks(shape: tuple[int, ...], random: np.random.Generator) -> Array:
    """A few overlapping intervals, discs or balls, on a background of 0."""
    place = np.indices(shape).reshape(len(shape), -1).T / (np.array(shape) - 1)
    x = np.zeros(len(place))
    for _ in range(random.integers(2, 6)):
        centre, radius = random.uniform(0.15, 0.85, len(shape)), random.uniform(0.05, 0.15) * len(shape)
        x += random.uniform(0.3, 1) * (np.linalg.norm(place - centre, axis=1) < radius)
    return x


def trials(A: Any, shape: tuple[int, ...], draws: int, random: np.random.Generator) -> Iterator[Trial]:
    """The truth, the data and the options. Every other trial has x >= 0."""
    for index, level in enumerate(np.repeat(LEVELS, draws)):
        x = blocks(shape, random)
        clean = A @ x
        b = clean + level * np.sqrt(np.mean(clean**2)) * random.standard_normal(len(clean))
        yield x, b, {"penalty": "tv", "shape": shape, "truth": x} | ({"lower": 0} if index % 2 else {})


def ratio(A: Any, b: Array, rule: str, options: dict[str, Any]) -> float:
    """The grid spans a decade on each side of the choice, and grows until its best point lies inside."""
    chosen = tikho.solve(A, b, select=rule, **options)
    errors = {0: chosen.summary["solutions"][0]["error"]}
    while True:
        best = min(errors, key=errors.__getitem__)
        steps = [step for step in range(best - 4, best + 5) if step not in errors and abs(step) <= 24]
        if not steps:
            return float(errors[0] / errors[best])
        alphas = chosen.alpha * 10 ** (np.array([*steps, 0]) / 4)
        sweep = tikho.solve(A, b, alpha=alphas, select="none", **options).sweep
        errors |= dict(zip(steps, np.nan_to_num(sweep["error"][:-1], nan=np.inf), strict=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=4, help="at each level of noise")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--select", default="auto")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", tikho.SolverWarning)
    random, found = np.random.default_rng(arguments.seed), {}
    lines: list[float] = []
    images: list[float] = []
    for name, A, shape in problems():
        drawn = trials(A, shape, arguments.draws, random)
        found[name] = np.array([ratio(A, b, arguments.select, options) for _, b, options in drawn])
        (lines if len(shape) == 1 else images).extend(found[name])
    found |= {"all lines": np.array(lines), "all images and volumes": np.array(images)}
    print(f"| problem | trials | median | 95th percentile | worst | within {GOOD} |\n" + "|---" * 6 + "|")
    for name, figures in found.items():
        cells = " | ".join(f"{value:.2f}" for value in np.quantile(figures, [0.5, 0.95, 1]))
        print(f"| {name} | {len(figures)} | {cells} | {np.mean(figures <= GOOD):.1%} |")


if __name__ == "__main__":
    main()
