"""Fits the constants of the rule `decay` on the trial's tuning problems, and reports on the held-out ones.

Prints the values to put in src/choose/decay/constants.h. Each matrix is factored once, and the rule then runs
on its spectrum alone.
"""

from __future__ import annotations

import argparse
import ctypes
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import scipy.signal

import tikho
from common import Array
from kernels import held_out_kernels
from trial import LEVELS, digest, print_head, print_row
from trial_problems import (
    CORRELATED,
    LINES,
    WHITE,
    Noise,
    Problem,
    benign_problems,
    generate,
    ill_posed_problems,
    mild_blurs,
    with_other_solutions,
)

TABLE = Path(__file__).parent.parent / "src/choose/decay/constants.h"
RULE = ctypes.CDLL(str(Path(tikho.__file__).parents[2] / "bench/adjustable_decay.so"))
SAFE = "where least squares is good"
# Each refinement of the rule, and the values that switch it off.
ABLATIONS: dict[str, dict[str, float]] = {
    "nothing": {},
    "the prior on where signal meets noise": {"prior_exponent": 0},
    "the second fit, near the noise": {"enough_signal": 1e9},
    "the trend of a few coefficients": {"faint": 0},
    "that trend's second scatter, and its power's rise with the gaps": {
        "wide_odds": 1e99, "power_per_gap": 0, "trend_power": 1.2,
    },
    "the least gain from filtering": {"gain_needed": 0},
    "the lower gain for a well-supported fit": {"supported_gain": 1e99},
    "the test for a predictable floor": {"modest_share": 0},
    "the benefit of the doubt for correlated noise": {"slight_share": 1e99},
    "the exception to that, where x would hardly change": {"slight_share": 0},
    "the upper quantile of the noise": {"noise_quantile": 0.5},
    "the limits on a band's and the lag's evidence": {"band_limit": 1e9, "lag_limit": 1e9},
    "the limits on plausible noise": {"most_over_white": 1e99, "most_of_data": 1e99},
}  # fmt: skip


def constant(name: str) -> ctypes.c_double:
    return ctypes.c_double.in_dll(RULE, name)


def set_constants(values: Mapping[str, float]) -> None:
    for name, value in values.items():
        constant(name).value = value


def ranges() -> dict[str, tuple[float, float]]:
    rows = re.findall(r"CONSTANT (\w+) = [^;]*; */\* \[(\S+), (\S+)\]", TABLE.read_text())
    return {name: (float(low), float(high)) for name, low, high in rows}


def correlated_variances(U: Array, rho: float, line: int) -> Array:
    """u^T C u for each column, where C is AR(1) along lines of that length and across them."""
    images = product = U.reshape(-1, line, U.shape[1])
    for axis in 0, 1:
        product = np.moveaxis(product, axis, 0)
        forward, backward = (scipy.signal.lfilter([1], [1, -rho], product[::way], 0) for way in (1, -1))
        product = np.moveaxis(forward + backward[::-1] - product, 0, axis)
    return np.asarray(np.sum(images * product, axis=(0, 1)))


def colours_of(U: Array, line: int) -> Array:
    """In the layout of decay/adjustable.c. These are exact, where the library uses probes."""
    along, across = (ctypes.c_int.in_dll(RULE, name).value for name in ("along", "across"))
    listed = ctypes.POINTER(ctypes.c_double).in_dll(RULE, "listed")
    rho = np.array(listed[:along] + listed[:across])
    inside = np.column_stack(
        [correlated_variances(U, r, 1 if k < along else line) for k, r in enumerate(rho)]
    )
    spare = len(U) - U.shape[1]
    outside = (len(U) - inside.sum(0)) / spare if spare else np.ones(len(rho))
    white_lag = -np.sum(U[1:] * U[:-1]) / max(spare, 1)
    lagged = np.divide(outside - 1, 2 * rho, out=np.full(len(rho), white_lag), where=rho > 0)
    return np.vstack([inside, outside, (rho + (1 + rho**2) * lagged) / outside])


class Spectrum:
    def __init__(self, problem: Problem) -> None:
        A, self.line = problem.A, LINES.get(problem.name, 0)
        U, sigma, Vt = np.linalg.svd(A, full_matrices=False)
        rank = int(np.sum(sigma > 2 * np.finfo(float).eps * np.sqrt(max(A.shape)) * sigma[0]))
        self.U, self.sigma, self.Vt = U[:, :rank], sigma[:rank], Vt[:rank]
        self.colours = colours_of(self.U, self.line or 1)
        exponents = np.arange(2 * np.log10(sigma[0]) + 4, 2 * np.log10(sigma[rank - 1]) - 4, -1 / 8)
        self.filters = self.sigma**2 / (self.sigma**2 + np.r_[10**exponents, 0][:, None])

    def distances(self, plain: Array, reference: Array) -> Array:
        """For each target and alpha, the squared distance from the solution to the reference."""
        square = plain**2 @ self.filters.T**2 - 2 * (plain * reference) @ self.filters.T
        return np.asarray(square + np.sum(reference**2, axis=1, keepdims=True))


class Draws:
    """The targets of one problem under one kind of noise, with their errors at every alpha."""

    def __init__(self, spectrum: Spectrum, problem: Problem, B: Array) -> None:
        self.spectrum, self.beta = spectrum, B.T @ spectrum.U
        rest = B - spectrum.U @ self.beta.T
        squares = np.sum(rest**2, axis=0)
        self.outside = squares * (len(B) > len(spectrum.sigma))
        seen = self.outside > 1e-24 * np.sum(B**2, axis=0)
        self.lags = np.sum(rest[1:] * rest[:-1], axis=0) / np.where(seen, squares, np.nan)
        truth = problem.x.reshape(len(problem.x), -1).T
        inside, whole = truth @ spectrum.Vt.T, np.sum(truth**2, axis=1, keepdims=True)
        errors = spectrum.distances(self.beta / spectrum.sigma, inside) - np.sum(inside**2, 1, keepdims=True)
        self.errors = np.sqrt(np.maximum(errors / whole + 1, 1e-14))

    def chosen_errors(self) -> Array:
        s, kept = self.spectrum, np.empty_like(self.beta)
        sizes = map(ctypes.c_int64, (len(s.sigma), len(kept), len(s.U), s.line))
        arrays = (s.sigma, self.beta, self.outside, self.lags, s.colours, kept)
        if RULE.filters(*sizes, *map(np.ctypeslib.as_ctypes, arrays)):
            raise RuntimeError("the rule failed")
        plain = self.beta / s.sigma
        return np.asarray(self.errors[np.arange(len(kept)), s.distances(plain, kept * plain).argmin(1)])

    def ratios(self) -> Array:
        return np.asarray(self.chosen_errors() / self.errors.min(1))

    def losses_to_least_squares(self) -> int:
        return int(np.sum(self.chosen_errors() > np.maximum(2 * self.errors[:, -1], 1e-6)))


@dataclass(frozen=True)
class Case:
    kind: str
    draws: Draws


def spread_levels(count: int) -> Array:
    """They fill the trial's range evenly, so that no constant suits just a few levels of noise."""
    return np.geomspace(min(LEVELS), max(LEVELS), count)


def ill_posed_cases(problems: list[Problem], count: int, seed: int) -> Iterator[Case]:
    levels = spread_levels(count)
    others = {p.name: p for p in with_other_solutions(problems, count, seed)}
    for p in problems:
        spectrum = Spectrum(p)
        noisy: list[tuple[Problem, Noise]] = [
            (p, noise) for noise in (WHITE, *CORRELATED) if p.name in LINES or not noise.across
        ]
        yield Case(SAFE, Draws(spectrum, p, p.data(np.zeros(1), seed)))
        if other := others.get(p.name):
            noisy += [(other, replace(n, name=f"{n.name}, random x")) for n in (WHITE, CORRELATED[1])]
            yield Case(SAFE, Draws(spectrum, other, other.data(0 * levels, seed)))
        for index, (problem, noise) in enumerate(noisy):
            B = problem.data(levels, seed * len(noisy) + index, noise)
            yield Case(noise.name, Draws(spectrum, problem, B))


def benign_cases(count: int, seed: int) -> Iterator[Case]:
    for p in benign_problems():
        yield Case(SAFE, Draws(Spectrum(p), p, p.data(np.r_[0, spread_levels(count)], seed)))
    for p in map(generate, ("tomo 10", "seismic 10")):
        yield Case("white, small tomographies", Draws(Spectrum(p), p, p.data(spread_levels(count), seed)))
    for p in mild_blurs(count, seed):
        yield Case("white, mild blurs", Draws(Spectrum(p), p, p.data(spread_levels(count), seed)))


def loss(cases: list[Case]) -> float:
    """The mean log ratio to the best error, plus a smoothed share of ratios over 1.5."""
    ratios = np.concatenate([case.draws.ratios() for case in cases if case.kind != SAFE])
    return float(np.mean(np.log(ratios) + 1 / (1 + (1.5 / ratios) ** 12)))


def failures(cases: list[Case]) -> int:
    return sum(case.draws.losses_to_least_squares() for case in cases if case.kind == SAFE)


def step(value: float, low: float, high: float, share: float) -> float:
    """Moves by a share of the range; of its logarithm, if it spans a decade."""
    moved = value * (high / low) ** share if high >= 10 * low > 0 else value + share * (high - low)
    return float(f"{np.clip(moved, low, high):.2g}")


def fit(cases: list[Case], names: list[str], rounds: int) -> None:
    """A search along each constant in turn. No step may lose more often to least squares."""
    least, allowed = loss(cases), failures(cases)
    for share in 0.2 / 2.0 ** np.arange(rounds):
        for name in names:
            variable = constant(name)
            start = best = variable.value
            for sign in 1, -1:
                while (moved := step(best, *ranges()[name], sign * share)) != best:
                    variable.value = moved
                    if (found := loss(cases)) > 0.998 * least or failures(cases) > allowed:
                        break
                    least, best = found, moved
                if best != start:
                    break
            variable.value = best
            print(f"{name} = {best:g}, loss {least:.4f}", flush=True)


def report(groups: dict[str, list[Case]]) -> None:
    print_head("noise", *groups)
    for kind in dict.fromkeys(case.kind for cases in groups.values() for case in cases if case.kind != SAFE):
        ratios = ([c.draws.ratios() for c in cases if c.kind == kind] for cases in groups.values())
        print_row(kind, *(digest(np.concatenate(some)) if some else "" for some in ratios))
    print_row(f"failures {SAFE}", *map(failures, groups.values()))
    print_row("loss", *(f"{loss(cases):.4f}" for cases in groups.values()))


def ablate(cases: list[Case]) -> None:
    print_head("without", "loss", f"failures {SAFE}")
    for refinement, values in ABLATIONS.items():
        before = {name: constant(name).value for name in values}
        set_constants(values)
        print_row(refinement, f"{loss(cases):.3f}", failures(cases))
        set_constants(before)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    own = [name for name in ranges() if not name.startswith("general_")]
    parser.add_argument("names", nargs="*", default=own, help="the constants to fit")
    parser.add_argument("--rounds", type=int, default=2, help="each with half the step; 0 only reports")
    parser.add_argument("--set", action="append", default=[], metavar="NAME=VALUE", help="change one first")
    parser.add_argument("--ablate", action="store_true", help="then switch off each refinement in turn")
    parser.add_argument("--draws", type=int, default=80, help="for each problem and kind of noise")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--largest", type=int, default=1000, help="the most singular values of a problem")
    arguments = parser.parse_args()
    set_constants({name: float(value) for name, value in (setting.split("=") for setting in arguments.set)})

    held_out = {name for name, _, _ in held_out_kernels()}
    problems = [p for p in ill_posed_problems() if min(p.A.shape) <= arguments.largest]
    sample = arguments.draws, arguments.seed
    tuning = [
        *ill_posed_cases([p for p in problems if p.name not in held_out], *sample),
        *benign_cases(*sample),
    ]
    fit(tuning, arguments.names, arguments.rounds)
    report(
        {
            "tuning": tuning,
            "held out": [*ill_posed_cases([p for p in problems if p.name in held_out], *sample)],
        }
    )
    if arguments.ablate:
        ablate(tuning)


if __name__ == "__main__":
    main()
