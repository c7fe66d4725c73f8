"""The problems on which trial.py tries the rules."""

from __future__ import annotations

import runpy
import warnings
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import scipy.linalg
import scipy.signal
import scipy.sparse.linalg

import tikho
from common import Array
from kernels import bump, held_out_kernels, kernels, midpoints, spikes

GALLERY = (
    "shaw 32", "shaw 400", "phillips 32", "phillips 400", "baart 32", "baart 400", "foxgood 32",
    "foxgood 400", "deriv2 32", "deriv2 400", "heat 400", "blur 28", "tomo 24", "spectrum 600x100",
    "spectrum 100x300", "blur:truth=spiky 28", "seismic 24",
    "gravity 64", "gravity:depth=0.75 1000", "i_laplace 100", "heat:kappa=0.5 100",
    "tomo:span=90 24", "tomo:angles=10 28", "blur:width=3,truth=smooth 28", "blur:width=1.5 9x9x9",
    "spectrum:decay=power,condition=1e5 300x300", "spectrum:condition=1e12,smoothness=1 2000x60",
    "collinear 400x40",
)  # fmt: skip
# The length of a line of the data, where they are an image or a sinogram.
LINES = {
    "blur 28": 28, "blur:truth=spiky 28": 28, "blur:width=3,truth=smooth 28": 28, "tomo 24": 34,
    "tomo:span=90 24": 34, "tomo:angles=10 28": 40, "downward continuation": 20, "defocus": 24,
    "heat sources": 12, "turbulent seeing": 22, "drifting plume": 30,
}  # fmt: skip
NOT_A_LINE = ("blur", "seismic", "spectrum", "collinear", *LINES)
LEAD_IN = 60  # values that a filter discards, so that what it leaves is stationary


def autoregressive(correlation: float, white: Array, axis: int = 0) -> Array:
    return np.asarray(scipy.signal.lfilter([np.sqrt(1 - correlation**2)], [1, -correlation], white, axis))


def moving_average(count: int, white: Array, axis: int = 0) -> Array:
    return np.asarray(scipy.signal.lfilter(np.ones(count) / np.sqrt(count), 1, white, axis))


@dataclass(frozen=True)
class Noise:
    """White noise of variance 1, filtered along the rows, or along both axes of an image."""

    name: str
    colour: Callable[[Array, int], Array]
    bound: float  # on the 95th percentile of the default rule's error over the best
    across: bool = False

    def draw(self, random: np.random.Generator, m: int, count: int, line: int) -> Array:
        if not self.across:
            return self.colour(random.standard_normal((m + LEAD_IN, count)), 0)[LEAD_IN:]
        white = random.standard_normal((m // line + LEAD_IN, line + LEAD_IN, count))
        return self.colour(self.colour(white, 0), 1)[LEAD_IN:, LEAD_IN:].reshape(m, count)


WHITE = Noise("white", partial(autoregressive, 0), 1.5)
CORRELATED = (
    Noise("AR(1), 0.5", partial(autoregressive, 0.5), 1.5),
    Noise("AR(1), 0.9", partial(autoregressive, 0.9), 1.7),  # the aim is 1.5
    Noise("mean of 5 neighbours", partial(moving_average, 5), 2),
    Noise("AR(1), 0.7, across an image", partial(autoregressive, 0.7), 2, across=True),
    Noise("mean of 3×3, across an image", partial(moving_average, 3), 2, across=True),
)


@dataclass(frozen=True)
class Problem:
    name: str
    A: Array
    x: Array  # or a column for each target

    def data(self, levels: Array, seed: int, noise: Noise = WHITE) -> Array:
        """A column for each level, which is relative to the root mean square of b."""
        b = (self.A @ self.x).reshape(len(self.A), -1)
        random = np.random.default_rng(zlib.crc32(self.name.encode()) + seed)
        errors = noise.draw(random, len(b), len(levels), LINES.get(self.name, 1))
        return np.asarray(b + errors * levels * np.sqrt(np.mean(b**2, axis=0)))

    def solve(self, B: Array, **options: Any) -> tikho.Result:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", tikho.SolverWarning)
            result: tikho.Result = tikho.solve(self.A, B, truth=self.x, all_targets=True, **options)
        return result


def generate(name: str) -> Problem:
    family, size = name.split()
    made = tikho.problem(family, tuple(map(int, size.split("x"))))
    return Problem(name, np.asarray(made.A @ np.eye(made.A.shape[1])), made.x_true)


def ill_posed_problems() -> list[Problem]:
    return [generate(name) for name in GALLERY] + [
        Problem(*parts) for parts in (*kernels(), *held_out_kernels())
    ]


def benign_problems() -> Iterator[Problem]:
    random = np.random.default_rng(1)
    for m, n in (2, 1), (3, 3), (5, 2), (8, 8), (12, 6), (6, 12), (100, 100), (300, 50), (50, 200):
        yield Problem(f"Gaussian {m}×{n}", random.standard_normal((m, n)), random.standard_normal(n))
    t = np.linspace(0, 1, 200)
    blur = scipy.linalg.toeplitz(np.exp(-0.5 * (np.arange(200) / 0.7) ** 2))
    yield Problem("spikes, mild blur", blur, (random.random(200) < 0.05).astype(np.float64))
    yield Problem("smooth, mild blur", blur, np.exp(-40 * (t - 0.4) ** 2))
    yield Problem("identity", np.eye(200), np.sin(6 * t))
    yield Problem("Hilbert 4×4", scipy.linalg.hilbert(4), np.ones(4))
    yield Problem("cubic fit", np.vander(t, 4), np.array([1.0, -2, 0.5, 3]))


def random_solution(n: int, random: np.random.Generator) -> Array:
    t, draw = midpoints(n), random.uniform
    shapes = (
        np.polyval(random.standard_normal(3), t),
        t ** draw(0.3, 3),
        np.exp(draw(-5, 5) * t),
        1 + np.cos(draw(2, 12) * t + draw(0, 6)),
        bump(t, draw(0.2, 0.8), draw(0.05, 0.25)),
        bump(t, draw(0.15, 0.45), draw(0.05, 0.15)) + bump(t, draw(0.55, 0.85), draw(0.05, 0.15)),
        np.maximum(0, 1 - abs(t - draw(0.3, 0.7)) / draw(0.15, 0.5)),
        (abs(t - draw(0.3, 0.7)) < draw(0.1, 0.3)).astype(np.float64),
        np.cumsum(random.standard_normal(n)),
        np.roll(spikes(n, 4), random.integers(n)),
    )
    return np.asarray(shapes[random.integers(len(shapes))])


def with_other_solutions(problems: list[Problem], count: int, seed: int) -> Iterator[Problem]:
    """The one-dimensional problems, with a random solution for each of `count` targets."""
    random = np.random.default_rng(seed)
    for p in problems:
        if not p.name.startswith(NOT_A_LINE):
            yield Problem(
                p.name, p.A, np.column_stack([random_solution(len(p.x), random) for _ in range(count)])
            )


def mild_blurs(count: int, seed: int) -> Iterator[Problem]:
    """A smooth x looks like correlated noise in these. Every other target has a random x."""
    random = np.random.default_rng(seed)
    for n, width in (200, 0.5), (200, 0.7), (200, 1), (200, 1.5), (50, 0.7), (50, 1.2):
        smooth = bump(midpoints(n), 0.4, 0.11)
        X = np.column_stack([random_solution(n, random) if k % 2 else smooth for k in range(count)])
        yield Problem(
            f"mild blur {n}, {width}", scipy.linalg.toeplitz(bump(np.arange(float(n)), 0, width)), X
        )


def coarse_tooth(path: Path) -> tuple[Problem, Array]:
    """Measured rays from 60 angles through 49×49 pixels, and their data.

    The truth is a reconstruction from all 181 angles on a grid twice as fine, summed over the coarse pixels.
    """
    example = runpy.run_path(str(Path(__file__).parents[1] / "examples/tooth.py"))

    def rays(binning: int, side: int, kept: slice) -> tuple[Any, Array]:
        sinogram, angles = example["read_sinogram"](path, binning)
        axis = (example["AXIS"] + 0.5) / binning - 0.5
        return example["projector"](angles[kept], sinogram.shape[1], axis, side), sinogram[kept].ravel()

    fine = scipy.sparse.linalg.lsqr(*rays(4, 98, slice(None)), iter_lim=25)[0]
    truth = fine.reshape(49, 2, 49, 2).sum((1, 3)).ravel() / 2  # x is attenuation over a pixel's width
    A, b = rays(8, 49, slice(0, 180, 3))
    return Problem("tooth", np.column_stack([A @ pixel for pixel in np.eye(49 * 49)]), truth), b
