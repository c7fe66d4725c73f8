"""The seeded trial of the rules that choose alpha. Prints Markdown, and fails if `auto` misses a bound.

Each problem is solved once, with a target for every noise level and draw.
"""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from common import Array
from kernels import held_out_kernels, kernels
from trial_problems import (
    CORRELATED,
    GALLERY,
    LINES,
    WHITE,
    Noise,
    Problem,
    benign_problems,
    coarse_tooth,
    ill_posed_problems,
    mild_blurs,
    with_other_solutions,
)
from trial_routes import METHODS, geometric_mean, over_svd, probed_problems

LEVELS = (1e-4, 1e-3, 1e-2, 1e-1)
RULES = ("auto", "rgcv", "gcv", "reml", "lcurve", "quasi")


@dataclass(frozen=True)
class Trial:
    problems: list[Problem]
    seed: int
    draws: int  # at each level
    noises: list[Noise]  # those that are correlated along the rows
    short: bool = False
    data: Path | None = None  # the folder of public data

    @property
    def levels(self) -> Array:
        return np.repeat(LEVELS, self.draws)


def ratios(trial: Trial, problem: Problem, noise: Noise = WHITE) -> pd.DataFrame:
    """For each target and rule, the error of its choice over the least on the grid."""
    result = problem.solve(problem.data(trial.levels, trial.seed, noise))
    alphas, curves = (result.sweep[name].reshape(len(trial.levels), -1) for name in ("alpha", "error"))
    order = np.argsort(alphas[0])
    rows = []
    for solution, curve in zip(result.summary["solutions"], curves, strict=True):
        errors = {"auto": solution["error"]}
        for rule in RULES[1:]:
            alpha = solution["picks"].get(rule, {"alpha": 0})["alpha"]  # a rule that finds nothing takes 0
            errors[rule] = np.interp(alpha, alphas[0, order], curve[order])
        rows.append({rule: error / curve.min() for rule, error in errors.items()})
    return pd.DataFrame(rows).assign(problem=problem.name)


def pooled(trial: Trial, problems: Iterable[Problem], noise: Noise = WHITE) -> pd.DataFrame:
    return pd.concat(ratios(trial, p, noise) for p in problems)


def among(table: pd.DataFrame, names: Iterable[str]) -> pd.DataFrame:
    return table[table["problem"].isin(list(names))]


def errors_of(problem: Problem, B: Array, **options: object) -> Array:
    return np.asarray(problem.solve(B, **options).targets["error"])


def digest(ratio: pd.Series[float] | Array) -> str:
    return f"{np.quantile(ratio, 0.95):.3g}, {(ratio > 2).mean():.1%}, {(ratio > 10).mean():.1%}"


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_head(*cells: str) -> None:
    print()
    print_row(*cells)
    print_row(*["---"] * len(cells))


def ill_posed(trial: Trial) -> bool:
    white = pooled(trial, trial.problems)
    print_head("problem", "shape", "auto: 95th percentile, over 2×, over 10×", "worst")
    for p in trial.problems:
        auto = among(white, [p.name])["auto"]
        print_row(p.name, "{}×{}".format(*p.A.shape), digest(auto), f"{auto.max():.2f}")
    groups = {
        "the gallery": among(white, GALLERY),
        "other tuning problems": among(white, (name for name, _, _ in kernels())),
        "held out": among(white, (name for name, _, _ in held_out_kernels())),
        "all": white,
        "1-D, random solutions": pooled(
            trial, with_other_solutions(trial.problems, len(trial.levels), trial.seed)
        ),
        "mild blurs": pooled(trial, mild_blurs(len(trial.levels), trial.seed)),
    }
    print_head("problems", *RULES)
    for name, group in groups.items():
        print_row(name, *(digest(group[rule]) for rule in RULES))
    auto = white["auto"]
    return bool(auto.quantile(0.95) <= 1.5 and (auto > 2).mean() <= 0.02 and auto.max() <= 10)


def correlated(trial: Trial) -> bool:
    print_head("noise", "auto", "100 rows or more", "held out", "gcv", "quasi")
    passed = True
    for noise in trial.noises:
        table = pooled(trial, trial.problems, noise)
        auto = table["auto"]
        large = among(table, (p.name for p in trial.problems if len(p.A) >= 100))["auto"]
        held_out = among(table, (name for name, _, _ in held_out_kernels()))["auto"]
        print_row(noise.name, *map(digest, (auto, large, held_out, table["gcv"], table["quasi"])))
        passed &= bool(auto.quantile(0.95) <= noise.bound and (auto > 10).mean() <= 0.005)
    return passed


def images(trial: Trial) -> bool:
    """Noise that is correlated along both axes, where the data are an image or a sinogram."""
    problems = [p for p in ill_posed_problems() if p.name in LINES]
    return correlated(
        replace(trial, problems=problems, noises=[noise for noise in CORRELATED if noise.across])
    )


def benign(trial: Trial) -> bool:
    """Where least squares is good, the choice must not be much worse."""
    print_head(
        "problem",
        "error without noise",
        "least squares'",
        "with noise: worst ratio to least squares",
        "over 2×",
    )
    passed = True
    for p in benign_problems():
        B = p.data(np.r_[0, trial.levels], trial.seed)
        ours = errors_of(p, B)
        plain = np.linalg.norm(
            np.linalg.lstsq(p.A, B, rcond=None)[0] - p.x[:, None], axis=0
        ) / np.linalg.norm(p.x)
        ratio = ours[1:] / plain[1:]
        print_row(
            p.name, f"{ours[0]:.0e}", f"{plain[0]:.0e}", f"{ratio.max():.2f}", f"{(ratio > 2).mean():.0%}"
        )
        passed &= bool(np.all(ours <= np.maximum(2 * plain, 1e-6)))
    return passed


def against_least_squares(problem: Problem, B: Array) -> tuple[Array, Array]:
    return errors_of(problem, B), errors_of(problem, B, alpha=0)


def noise_free(trial: Trial) -> bool:
    """Each problem with its own solution, and then with random ones."""
    print_head("problem, without noise", "error", "least squares'", "random solutions over the bound")
    passed = True
    others = {p.name: p for p in with_other_solutions(trial.problems, len(trial.levels), trial.seed)}
    for p in trial.problems:
        ours, plain = against_least_squares(p, p.A @ p.x)
        passed &= ours[0] <= max(2 * plain[0], 1e-6)
        cells = [p.name, f"{ours[0]:.1e}", f"{plain[0]:.1e}", ""]
        if other := others.get(p.name):
            ours, plain = against_least_squares(other, other.A @ other.x)
            cells[-1] = f"{np.mean(ours > np.maximum(2 * plain, 1e-6)):.0%}"
        print_row(*cells)
    return passed


def routes(trial: Trial) -> bool:
    """The iterative routes must choose as well as the dense one, or say that they ran out of iterations.

    The bound holds for every draw of white noise, and for each problem's mean under any other.
    """
    print_head("problems", "noise", "method", "error over svd's", "worst problem", "worst draw")
    passed, unsettled = True, set[str]()
    for group, problems in ("small", trial.problems), ("probed", list(probed_problems(trial.short))):
        # White noise is solved alone, since the other kinds would take an iteration further than it needs.
        white = over_svd(problems, np.repeat(LEVELS, 5), trial.seed, [WHITE])
        quick = [p for p in problems if len(p.A) <= 100] or problems[:1]
        others = over_svd(quick if trial.short else problems, np.repeat(LEVELS, 5), trial.seed, trial.noises)
        for noise, rows in pd.concat([white, others], ignore_index=True).groupby("noise", sort=False):
            for method in METHODS:
                ratio, names = rows[method], rows["problem"]
                means = ratio.groupby(names).agg(geometric_mean)
                worst = f"{means.max():.3f}, {means.idxmax()}", f"{ratio.max():.3f}, {names[ratio.idxmax()]}"
                print_row(group, noise, method, f"{geometric_mean(ratio):.3f}", *worst)
                passed &= bool((ratio if noise == WHITE.name else means).max() <= 1.05)
                unsettled.update(f"{name} ({method}, {noise})" for name in names[ratio.isna()])
    print("\nUnsettled, and left out:", "; ".join(sorted(unsettled)) or "none")
    return passed


def tooth(trial: Trial) -> bool:
    """On a coarse grid, most of the misfit is the error of the model."""
    if not trial.data:
        print("\nThe tooth needs --data.")
        return True
    problem, b = coarse_tooth(trial.data / "inverse/tooth/tooth.h5")
    dense = problem.solve(b, method="svd")
    least, worst = dense.sweep["error"].min(), 0.0
    print_head("tooth, by", "error", "over the best", "correlation")
    for method, run in ("svd", dense), ("lsqr", problem.solve(b, method="lsqr")):
        found = run.summary["solutions"][0]
        print_row(
            method, f"{found['error']:.3f}", f"{found['error'] / least:.2f}", found.get("noise_correlation")
        )
        worst = max(worst, found["error"] / least)
    return bool(worst <= 1.5)


def main() -> int:
    parts = {
        part.__name__: part for part in (ill_posed, correlated, images, benign, noise_free, routes, tooth)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts), help=f"of {', '.join(parts)}")
    parser.add_argument("--seed", type=int, default=0, help="of the noise and the random solutions")
    parser.add_argument("--short", action="store_true", help="fewer draws, and few large problems")
    parser.add_argument("--draws", type=int, default=25, help="of the noise, at each level")
    parser.add_argument("--data", type=Path, default=os.environ.get("TIKHO_TEST_DATA"), help="public data")
    arguments = parser.parse_args()
    problems = [p for p in ill_posed_problems() if not arguments.short or min(p.A.shape) <= 400]
    noises = [noise for noise in CORRELATED if not noise.across]
    draws = 5 if arguments.short else arguments.draws
    trial = Trial(problems, arguments.seed, draws, noises, arguments.short, arguments.data)
    passed = [parts[name](trial) for name in arguments.parts]
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
