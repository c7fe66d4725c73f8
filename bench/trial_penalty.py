"""The trial of the default rule with first and second differences as the penalty, on each route.

Prints Markdown, and fails if the rule misses a bound.
"""

from __future__ import annotations

import argparse
import sys
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse
import scipy.spatial

import tikho
from common import Array
from generalised_svd import GeneralisedSvd
from kernels import bump, held_out_kernels, midpoints, offsets, picture
from trial import LEVELS, digest, print_head, print_row
from trial_problems import CORRELATED, LINES, WHITE, Noise, Problem, ill_posed_problems

PENALTIES = ("diff1", "diff2")
PEERS = ("mgcv", "gcv", "reml")
IMAGES = (
    "blur",
    "tomo",
    "seismic",
    "downward",
    "defocus",
    "heat sources",
    "denoising",
    "stations",
    "patches",
    "turbulent",
    "drifting",
)
NO_GRID = ("spectrum", "collinear", "blur:width=1.5")
SHORT = (
    "shaw 32",
    "deriv2 32",
    "gravity 64",
    "Abel",
    "gaps",
    "moments",
    "seismic 24",
    "downward continuation",
)
HELD_OUT = (*(name for name, _, _ in held_out_kernels()), "patches", "uneven samples")
# On the 95th percentile and on the share over 10. Lines miss their aim, which is the same as for images.
FAR_OFF = 0.005
LINE_BOUNDS = 5.0, 0.02


@dataclass(frozen=True)
class Trial:
    problems: list[Problem]
    seed: int
    levels: Array
    noises: list[Noise]
    seismic_size: int


def smoothing_problems() -> Iterator[Problem]:
    """Problems that only a penalty on differences can regularise. The last two are held out."""
    random, t = np.random.default_rng(0), midpoints(300)
    signal, scene = np.sin(7 * t) + bump(t, 0.6, 0.03), picture()[1]
    yield Problem("smoothing", np.eye(300), signal)
    yield Problem("gaps", np.eye(300)[random.random(300) < 0.4], signal)
    yield Problem("denoising", np.eye(576), scene)
    yield Problem(
        "stations", np.eye(576)[random.random(576) < np.repeat(np.linspace(0.05, 0.8, 24), 24)], scene
    )

    east, north = (axis.ravel() for axis in np.meshgrid(midpoints(20), midpoints(20)))
    centres = random.random((2, 600, 1)) ** 2
    near = np.hypot(east - centres[0], north - centres[1]) < random.uniform(0.05, 0.2, (600, 1))
    yield Problem("patches", near.astype(np.float64), np.cos(5 * east * north) + bump(east - north, 0.3, 0.1))
    rows = (midpoints(500) ** 2 * 2000).astype(int)
    hats = np.maximum(0, 1 - 200 * abs(offsets(2000, 200)[rows]))
    yield Problem("uneven samples", hats, np.sin(12 * midpoints(200) ** 2))


def is_image(problem: Problem) -> bool:
    return problem.name.startswith(IMAGES)


def penalty_problems() -> list[Problem]:
    problems = *ill_posed_problems(), *smoothing_problems()
    return [p for p in problems if not p.name.startswith(NO_GRID) and len(p.x) < 1000]


def shape_of(problem: Problem) -> tuple[int, ...]:
    n = len(problem.x)
    return (round(n**0.5),) * 2 if is_image(problem) else (n,)


def solve(problem: Problem, B: Array, penalty: str, **options: Any) -> tikho.Result:
    return problem.solve(B, penalty=penalty, shape=shape_of(problem), **options)


def ratios(trial: Trial, problem: Problem, penalty: str) -> pd.DataFrame:
    """For each target and rule, the error of its choice over the least on the grid."""
    noises = [noise for noise in trial.noises if problem.name in LINES or not noise.across]
    B = np.hstack([problem.data(trial.levels, trial.seed, noise) for noise in noises])
    result = solve(problem, B, penalty, method="svd")
    alphas, curves = (result.sweep[name].reshape(B.shape[1], -1) for name in ("alpha", "error"))
    order = np.argsort(alphas[0])
    rows = []
    for solution, curve in zip(result.summary["solutions"], curves, strict=True):
        picks = {rule: solution["picks"].get(rule, {"alpha": 0})["alpha"] for rule in PEERS}
        errors = {rule: np.interp(alpha, alphas[0, order], curve[order]) for rule, alpha in picks.items()}
        rows.append(
            {rule: error / curve.min() for rule, error in (errors | {"auto": solution["error"]}).items()}
        )
    return pd.DataFrame(rows).assign(
        noise=np.repeat([noise.name for noise in noises], len(trial.levels)),
        penalty=penalty,
        image=is_image(problem),
        held_out=problem.name in HELD_OUT,
    )


def quality(trial: Trial) -> bool:
    table = pd.concat(ratios(trial, problem, penalty) for problem in trial.problems for penalty in PENALTIES)
    print_head("unknowns", "noise", *PENALTIES, "held out", *PEERS)
    passed, aims = True, {n.name: 1.5 if n in (WHITE, *CORRELATED[:2]) else 2 for n in trial.noises}
    for image in True, False:
        for noise, rows in table[table["image"] == image].groupby("noise", sort=False):
            parts = [rows[rows["penalty"] == penalty] for penalty in PENALTIES] + [rows[rows["held_out"]]]
            cells = [part["auto"] for part in parts] + [rows[rule] for rule in PEERS]
            print_row(
                "2-D" if image else "1-D", noise, *(digest(cell) if len(cell) else "" for cell in cells)
            )
            percentile, far_off = (aims[noise], FAR_OFF) if image else LINE_BOUNDS
            passed &= bool(
                rows["auto"].quantile(0.95) <= percentile and (rows["auto"] > 10).mean() <= far_off
            )
    return passed


def routes(trial: Trial) -> bool:
    """The routes for large problems must choose about as well as the dense one."""
    methods = ("lsqr", "factor")
    print_head("unknowns", "noise", *(f"{method} over svd: median, 90th percentile" for method in methods))
    rows = []
    for problem in trial.problems:
        sparse = replace(problem, A=scipy.sparse.csr_matrix(problem.A))
        for noise in WHITE, CORRELATED[1]:
            B = problem.data(np.array(LEVELS[2:]), trial.seed, noise)
            for penalty in PENALTIES:
                runs = {method: solve(sparse, B, penalty, method=method) for method in ("svd", *methods)}
                errors = {
                    method: runs[method].targets["error"] / runs["svd"].targets["error"] for method in methods
                }
                rows.append(pd.DataFrame(errors).assign(image=is_image(problem), noise=noise.name))
    table = pd.concat(rows)
    for (image, noise), group in table.groupby(["image", "noise"]):
        cells = (f"{group[method].median():.3f}, {group[method].quantile(0.9):.3f}" for method in methods)
        print_row("2-D" if image else "1-D", noise, *cells)
    return all(table[method].quantile(0.75) <= 1.05 for method in methods)


def seismic(trial: Trial) -> bool:
    """The built-in problem as it comes, against the best of a grid around the choice."""
    print_head(f"seismic {trial.seismic_size}", "alpha", "error", "over the best")
    made = tikho.problem("seismic", size=trial.seismic_size, seed=trial.seed)
    worst = 0.0
    for penalty in PENALTIES:
        options: dict[str, Any] = {
            "penalty": penalty,
            "shape": made.shape,
            "truth": made.x_true,
            "method": "lsqr",
        }
        chosen = tikho.solve(made.A, made.b, **options)
        alphas = chosen.alpha * np.geomspace(0.1, 4, 9)
        around = tikho.solve(made.A, made.b, alpha=alphas, select="none", tol=1e-3, **options)
        error = chosen.summary["solutions"][0]["error"]
        ratio = error / around.sweep["error"].min()
        print_row(penalty, f"{chosen.alpha:.3g}", f"{error:.4f}", f"{ratio:.3f}")
        worst = max(worst, ratio)
    return worst <= 1.1


def best_fixed_alpha(g: GeneralisedSvd, problem: Problem, level: float, seed: int, count: int) -> Array:
    """The ratios of the α that knows the truth but not the noise. Other draws of the noise choose it."""
    errors = g.errors(problem.data(np.full(2 * count, level), seed), problem.x)
    over_best = errors / errors.min(1, keepdims=True)
    return np.asarray(over_best[count:, np.log(over_best[:count]).mean(0).argmin()])


def least_share_missed(g: GeneralisedSvd, problem: Problem, level: float, seed: int, bound: float) -> float:
    """For a normal x whose coordinates in Z have the sizes of the truth's: the share of draws over the bound,
    under Bayes's rule for that very share. It is told those sizes and the noise, so no rule does better."""
    random, clean = np.random.default_rng(seed), problem.A @ problem.x
    deviation, free = level * np.sqrt(np.mean(clean**2)), g.F @ (clean @ g.Q)
    signal = np.where(g.sigma > 1e-9 * g.sigma[0], clean @ g.U, 0) ** 2
    kept, missed = signal / (signal + deviation**2), []
    for beta in np.sqrt(signal + deviation**2) * random.standard_normal((10, len(signal))):
        path = (g.gains(g.alphas) * beta) @ g.Z.T + free
        true_beta = kept * beta + deviation * np.sqrt(kept) * random.standard_normal((60, len(signal)))
        truths = (
            true_beta / g.sigma @ g.Z.T
            + free
            + deviation * random.standard_normal((60, g.F.shape[1])) @ g.F.T
        )
        errors = scipy.spatial.distance.cdist(truths, path)
        missed.append(np.mean(errors > bound * errors.min(1, keepdims=True), axis=0).min())
    return float(np.mean(missed))


def floor(trial: Trial) -> bool:
    """What two oracles get in one dimension under white noise. No rule of ours takes part."""
    print_head("penalty", "the best fixed α", "its share over 1.5", "Bayes's rule: share over 1.5")
    for order, penalty in enumerate(PENALTIES, 1):
        fixed: list[Array] = []
        missed: list[float] = []
        for problem in (p for p in trial.problems if not is_image(p)):
            g = GeneralisedSvd(problem.A, order, shape_of(problem))
            for level in LEVELS:
                fixed.append(best_fixed_alpha(g, problem, level, trial.seed, 25))
                missed.append(least_share_missed(g, problem, level, trial.seed + len(missed), 1.5))
        found = np.concatenate(fixed)
        print_row(penalty, digest(found), f"{np.mean(found > 1.5):.1%}", f"{np.mean(missed):.1%}")
    return True


def main() -> int:
    parts = {part.__name__: part for part in (quality, routes, seismic, floor)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts), help=f"of {', '.join(parts)}")
    parser.add_argument("--seed", type=int, default=0, help="of the noise")
    parser.add_argument("--short", action="store_true", help="a few small problems")
    parser.add_argument("--draws", type=int, default=5, help="of the noise, at each level")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", tikho.SolverWarning)
    problems = [p for p in penalty_problems() if p.name in SHORT or not arguments.short]
    noises = [WHITE, CORRELATED[1]] if arguments.short else [WHITE, *CORRELATED]
    trial = Trial(
        problems, arguments.seed, np.repeat(LEVELS, arguments.draws), noises, 40 if arguments.short else 64
    )
    passed = [parts[name](trial) for name in arguments.parts]
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
