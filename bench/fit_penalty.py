"""Fits the constants of the rule `decay` for a general L, as fit_decay.py does those for L = I.

The ladder is exact here, where the library uses probes.
"""

from __future__ import annotations

import argparse
import ctypes
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from common import Array
from fit_decay import RULE, SAFE, Case, Draws, colours_of, constant, fit, ranges, report, spread_levels
from generalised_svd import GeneralisedSvd
from trial_penalty import HELD_OUT, is_image, penalty_problems, shape_of
from trial_problems import CORRELATED, LINES, WHITE, Problem, with_other_solutions

RUNGS, MODELS, ALONG = (
    ctypes.c_int.in_dll(RULE, name).value for name in ("most_rungs", "noise_models", "along")
)
# The structs of src/fit/ladder.h.
TARGET = np.dtype([("norm", float, RUNGS), ("step", float, RUNGS), ("lag", float)])
LADDER = np.dtype(
    [
        ("rungs", np.intc),
        ("alpha", float, RUNGS),
        ("norm", float, RUNGS),
        ("undamped", float),
        ("line", np.int64),
        ("colour", float, (RUNGS, MODELS)),
        ("lag", float, ALONG),
        ("targets", np.uintp),
    ],
    align=True,
)


def probe_ladder(g: GeneralisedSvd, line: int) -> NDArray[np.void]:
    alphas = 30 * g.sigma[0] ** 2 / 10 ** (np.arange(RUNGS) / 2)
    alphas = alphas[alphas > g.sigma[-1] ** 2 / 10]
    rungs, gains, norms = len(alphas), g.gains(alphas), np.sum(g.Z**2, axis=0)
    steps, left = np.diff(gains, axis=0) ** 2, (1 - gains[-1] * g.sigma) ** 2
    spare, fitted = len(g.U) - g.Q.shape[1] - len(g.sigma), steps * g.sigma**2
    colours = np.delete(colours_of(np.c_[g.Q, g.U], line or 1)[g.Q.shape[1] : -1], ALONG, axis=1)
    last = np.r_[left, spare] @ colours / (left.sum() + spare)
    rho = np.array(ctypes.POINTER(ctypes.c_double).in_dll(RULE, "listed")[:ALONG])
    neighbours = [np.sum(V[1:] * V[:-1], axis=0) for V in (g.Q, g.U)]
    white_lag = (neighbours[1] @ (left - 1) - neighbours[0].sum()) / (left.sum() + spare)
    lagged = np.divide(last[:ALONG] - 1, 2 * rho, out=np.full(ALONG, white_lag), where=rho > 0)

    ladder = np.zeros(1, LADDER)
    ladder["rungs"], ladder["line"], ladder["undamped"] = rungs, line, np.sum(g.F**2) + gains[0] ** 2 @ norms
    ladder["alpha"][0, :rungs] = alphas
    ladder["norm"][0, : rungs - 1] = steps @ norms / steps.sum(1)
    ladder["colour"][0, :rungs] = np.vstack([fitted @ colours[:-1] / fitted.sum(1, keepdims=True), last])
    ladder["lag"] = (rho + (1 + rho**2) * lagged) / last[:ALONG]
    return ladder


class PenalisedDraws(Draws):
    def __init__(self, g: GeneralisedSvd, ladder: NDArray[np.void], problem: Problem, B: Array) -> None:
        self.sigma, self.alphas, self.beta = g.sigma, g.alphas, B.T @ g.U
        self.errors = np.maximum(g.errors(B, problem.x), 1e-7)
        self.sizes = np.array(
            [len(g.sigma), B.shape[1], len(g.alphas), len(B) - g.Q.shape[1], len(g.Z) > len(B)]
        )
        rest = B - g.U @ self.beta.T - g.Q @ (g.Q.T @ B)
        self.outside = np.sum(rest**2, axis=0) * (self.sizes[3] > self.sizes[0])

        self.ladder, self.targets = ladder.copy(), np.zeros(B.shape[1], TARGET)
        alphas = ladder["alpha"][0, : ladder["rungs"][0]]
        for b, target in zip(B.T, self.targets, strict=True):
            path = g.path(b, alphas)
            residual = b - problem.A @ path[-1]
            target["norm"][: len(path)] = np.sum(path**2, axis=1)
            target["step"][: len(path) - 1] = np.sum(np.diff(path, axis=0) ** 2, axis=1)
            seen = residual @ residual > 1e-20 * (b @ b)
            target["lag"] = residual[1:] @ residual[:-1] / (residual @ residual) if seen else np.nan

    def chosen_errors(self) -> Array:
        self.ladder["targets"], risks = self.targets.ctypes.data, np.empty_like(self.errors)
        arrays = (self.sizes, self.ladder, self.sigma, self.beta, self.outside, self.alphas, risks)
        if RULE.general_risks(*(ctypes.c_void_p(array.ctypes.data) for array in arrays)):
            raise RuntimeError("the rule failed")
        return np.asarray(self.errors[np.arange(len(risks)), risks.argmin(1)])


def cases(problems: list[Problem], count: int, seed: int) -> Iterator[Case]:
    levels = spread_levels(count)
    others = {p.name: p for p in with_other_solutions([p for p in problems if not is_image(p)], count, seed)}
    for p in problems:
        noisy = [(p, noise) for noise in (WHITE, *CORRELATED) if p.name in LINES or not noise.across]
        if other := others.get(p.name):
            noisy += [(other, replace(n, name=f"{n.name}, random x")) for n in (WHITE, CORRELATED[1])]
        for order in 1, 2:
            g = GeneralisedSvd(p.A, order, shape_of(p))
            ladder = probe_ladder(g, LINES.get(p.name, 0))
            yield Case(SAFE, PenalisedDraws(g, ladder, p, p.data(np.zeros(1), seed)))
            for index, (problem, noise) in enumerate(noisy):
                B = problem.data(levels, (2 * seed + order) * len(noisy) + index, noise)
                yield Case(f"{len(shape_of(p))}-D, {noise.name}", PenalisedDraws(g, ladder, problem, B))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    own = [name for name in ranges() if name.startswith("general_")]
    parser.add_argument("names", nargs="*", default=own, help="the constants to fit")
    parser.add_argument("--rounds", type=int, default=2, help="each with half the step; 0 only reports")
    parser.add_argument("--set", action="append", default=[], metavar="NAME=VALUE", help="change one first")
    parser.add_argument("--draws", type=int, default=16, help="for each problem, penalty and kind of noise")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--largest", type=int, default=1000, help="the most unknowns of a problem")
    arguments = parser.parse_args()
    for name, value in (setting.split("=") for setting in arguments.set):
        constant(name).value = float(value)

    problems = [p for p in penalty_problems() if len(p.x) <= arguments.largest]
    sample = arguments.draws, arguments.seed
    tuning = [*cases([p for p in problems if p.name not in HELD_OUT], *sample)]
    fit(tuning, arguments.names, arguments.rounds)
    report({"tuning": tuning, "held out": [*cases([p for p in problems if p.name in HELD_OUT], *sample)]})


if __name__ == "__main__":
    main()
