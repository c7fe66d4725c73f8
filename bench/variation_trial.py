"""The seeded trial of the choice of alpha for tv and l1. Prints Markdown, and needs the Python package.

A figure is the error of x over the least on a grid of four alphas a decade. Each trial draws a new truth. The
exit status is 1 unless, in each part that is run, 95% of the figures are at most 1.25.
"""

from __future__ import annotations

import argparse
import sys
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy.ndimage import gaussian_filter

import tikho
from common import Array

LEVELS = (3e-3, 1e-2, 3e-2, 1e-1)
GOOD, SHARE = 1.25, 0.95
PARTS = ("lines", "images")
SHORT_UNKNOWNS = 200
Truth = Callable[[tuple[int, ...], np.random.Generator], Array]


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


def mosaic(shape: tuple[int, ...], random: np.random.Generator) -> Array:
    """Each cell has the level of the nearest of a few points. There is no background."""
    place, points = np.indices(shape).reshape(len(shape), -1).T / shape, random.random((8, len(shape)))
    return np.asarray(random.random(8)[np.linalg.norm(place[:, None] - points, axis=2).argmin(1)])


def textured(shape: tuple[int, ...], random: np.random.Generator) -> Array:
    """Blocks that are not flat."""
    field = gaussian_filter(random.standard_normal(shape), shape[0] / 25).ravel()
    return np.asarray(blocks(shape, random) + 0.3 * (field - field.min()) / np.ptp(field))


def spikes(shape: tuple[int, ...], random: np.random.Generator) -> Array:
    """One cell in twenty is not zero. This truth is solved with l1."""
    x = np.zeros(np.prod(shape))
    x[random.choice(x.size, x.size // 20, replace=False)] = random.uniform(0.3, 1, x.size // 20)
    return x


TRUTHS: dict[str, Truth] = {truth.__name__: truth for truth in (blocks, mosaic, textured, spikes)}


def trials(
    A: Any, shape: tuple[int, ...], truth: Truth, draws: int, random: np.random.Generator
) -> Iterator[tuple[Array, dict[str, Any]]]:
    """The data and the options. Every other trial has x >= 0."""
    penalty = "l1" if truth is spikes else "tv"
    for index, level in enumerate(np.repeat(LEVELS, draws)):
        x = truth(shape, random)
        clean = A @ x
        b = clean + level * np.sqrt(np.mean(clean**2)) * random.standard_normal(len(clean))
        yield b, {"penalty": penalty, "shape": shape, "truth": x} | ({"lower": 0} if index % 2 else {})


def ratio(A: Any, b: Array, rule: str, options: dict[str, Any]) -> float:
    """The grid grows until it spans a decade on each side of its best point, or two on a line."""
    chosen = tikho.solve(A, b, select=rule, **options)
    errors, span = {0: chosen.summary["solutions"][0]["error"]}, 8 if len(options["shape"]) == 1 else 4
    while True:
        best = min(errors, key=errors.__getitem__)
        steps = [k for k in range(best - span, best + span + 1) if k not in errors and abs(k) <= 24]
        if not steps:
            return float(errors[0] / errors[best])
        alphas = chosen.alpha * 10 ** (np.array([*steps, 0]) / 4)
        sweep = tikho.solve(A, b, alpha=alphas, select="none", **options).sweep
        errors |= dict(zip(steps, np.nan_to_num(sweep["error"][:-1], nan=np.inf), strict=True))


def show(name: str, figures: list[float]) -> float:
    """Prints a row, and gives the share that is good."""
    share = float(np.mean(np.array(figures) <= GOOD))
    cells = " | ".join(f"{value:.2f}" for value in np.quantile(figures, [0.5, 0.95, 1]))
    print(f"| {name} | {len(figures)} | {cells} | {share:.1%} |", flush=True)
    return share


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--part", choices=PARTS, help="only this one; volumes count as images")
    parser.add_argument("--truth", choices=TRUTHS, default="blocks")
    parser.add_argument("--draws", type=int, default=4, help="at each level of noise")
    parser.add_argument("--short", action="store_true", help=f"up to {SHORT_UNKNOWNS} unknowns")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--select", default="auto")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", tikho.SolverWarning)
    random = np.random.default_rng(arguments.seed)
    found: dict[str, list[float]] = {}
    print(f"| problem | trials | median | 95th percentile | worst | within {GOOD} |\n" + "|---" * 6 + "|")
    for name, A, shape in problems():
        # Drawn even if they are left out, so that a part has the same trials alone as in the whole.
        drawn = list(trials(A, shape, TRUTHS[arguments.truth], arguments.draws, random))
        part = "lines" if len(shape) == 1 else "images"
        if arguments.part in (None, part) and not (arguments.short and A.shape[1] > SHORT_UNKNOWNS):
            figures = [ratio(A, b, arguments.select, options) for b, options in drawn]
            show(name, figures)
            found.setdefault(part, []).extend(figures)
    shares = [show(f"all {part}", figures) for part, figures in found.items()]
    return int(min(shares) < SHARE)


if __name__ == "__main__":
    sys.exit(main())
