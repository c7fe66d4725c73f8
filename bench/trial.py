"""The seeded trial of the rules that choose alpha. Prints Markdown, and fails if `auto` misses a bound.

Each problem is solved once, with a target for every noise level and draw.
"""

from __future__ import annotations

import argparse
import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from common import Array, Bench, Solve
from kernels import held_out_kernels, kernels
from trial_problems import (
    GALLERY,
    Problem,
    benign_problems,
    ill_posed_problems,
    with_other_solutions,
)

LEVELS = (1e-4, 1e-3, 1e-2, 1e-1)
DRAWS = 25
RULES = ("auto", "rgcv", "gcv", "reml", "lcurve", "quasi")


def ratios(bench: Bench, problem: Problem, seed: int, correlation: float = 0) -> pd.DataFrame:
    """For each target and rule, the error of its choice over the least on the grid."""
    run = problem.solve(bench, problem.data(np.repeat(LEVELS, DRAWS), seed, correlation))
    curves = pd.read_csv(run.folder / "sweep.csv").groupby("target")
    rows = []
    for solution, (_, curve) in zip(run.summary["solutions"], curves, strict=True):
        ordered = curve.sort_values("alpha")
        errors = {"auto": solution["error"]}
        for rule in RULES[1:]:
            alpha = solution["picks"].get(rule, {"alpha": 0})["alpha"]  # a rule that finds nothing takes 0
            errors[rule] = np.interp(alpha, ordered["alpha"], ordered["error"])
        rows.append({rule: error / curve["error"].min() for rule, error in errors.items()})
    return pd.DataFrame(rows)


def errors_of(run: Solve) -> Array:
    return np.asarray(run.table("targets")["error"])


def digest(ratio: pd.Series[float]) -> str:
    return f"{ratio.quantile(0.95):.3g}, {(ratio > 2).mean():.1%}, {(ratio > 10).mean():.1%}"


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_head(*cells: str) -> None:
    print()
    print_row(*cells)
    print_row(*["---"] * len(cells))


def ill_posed(bench: Bench, seed: int) -> bool:
    problems = ill_posed_problems(bench)
    white = {p.name: ratios(bench, p, seed) for p in problems}
    print_head("problem", "shape", "auto: 95th percentile, over 2×, over 10×", "worst")
    for p in problems:
        print_row(
            p.name,
            "{}×{}".format(*p.A.shape),
            digest(white[p.name]["auto"]),
            f"{white[p.name]['auto'].max():.2f}",
        )
    groups = {
        "the gallery": pd.concat(white[name] for name in GALLERY),
        "other tuning problems": pd.concat(white[name] for name, _, _ in kernels()),
        "held out": pd.concat(white[name] for name, _, _ in held_out_kernels()),
        "all": pd.concat(white.values()),
        "all, noise correlated at 0.5": pd.concat(ratios(bench, p, seed, 0.5) for p in problems),
        "all, noise correlated at 0.9": pd.concat(ratios(bench, p, seed, 0.9) for p in problems),
        "1-D, random solutions": pd.concat(
            ratios(bench, p, seed) for p in with_other_solutions(problems, len(LEVELS) * DRAWS, seed)
        ),
    }
    print_head("problems", *RULES)
    for name, group in groups.items():
        print_row(name, *(digest(group[rule]) for rule in RULES))
    auto = groups["all"]["auto"]
    return bool(auto.quantile(0.95) <= 1.5 and (auto > 2).mean() <= 0.02 and auto.max() <= 10)


def benign(bench: Bench, seed: int) -> bool:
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
        B = p.data(np.r_[0, np.repeat(LEVELS, DRAWS)], seed)
        ours = errors_of(p.solve(bench, B))
        plain = np.linalg.norm(np.linalg.lstsq(p.A, B)[0] - p.x[:, None], axis=0) / np.linalg.norm(p.x)
        ratio = ours[1:] / plain[1:]
        print_row(
            p.name, f"{ours[0]:.0e}", f"{plain[0]:.0e}", f"{ratio.max():.2f}", f"{(ratio > 2).mean():.0%}"
        )
        passed &= bool(np.all(ours <= np.maximum(2 * plain, 1e-6)))
    return passed


def against_least_squares(bench: Bench, problem: Problem, B: Array) -> tuple[Array, Array]:
    return errors_of(problem.solve(bench, B)), errors_of(problem.solve(bench, B, "--alpha", "0"))


def noise_free(bench: Bench, seed: int) -> bool:
    """Each problem with its own solution, and then with random ones."""
    print_head("problem, without noise", "error", "least squares'", "random solutions over the bound")
    problems, passed = ill_posed_problems(bench), True
    others = {p.name: p for p in with_other_solutions(problems, 4 * DRAWS, seed)}
    for p in problems:
        B = p.data(np.zeros(2), seed)  # two targets, for errors_of to have its table
        ours, plain = against_least_squares(bench, p, B)
        passed &= ours[0] <= max(2 * plain[0], 1e-6)
        cells = [p.name, f"{ours[0]:.1e}", f"{plain[0]:.1e}", ""]
        if other := others.get(p.name):
            ours, plain = against_least_squares(bench, other, other.A @ other.x)
            cells[-1] = f"{np.mean(ours > np.maximum(2 * plain, 1e-6)):.0%}"
        print_row(*cells)
    return passed


def routes(bench: Bench, seed: int) -> bool:
    """The iterative routes must choose as well as the dense one, or say that they ran out of iterations."""
    methods = ("lsqr", "partial")
    print_head("problem", *(f"{method}: worst error over svd's" for method in methods))
    worst = 0.0
    for p in ill_posed_problems(bench):
        B = p.data(np.repeat(LEVELS, 5), seed)
        dense = errors_of(p.solve(bench, B, "--method", "svd"))
        cells = []
        for method in methods:
            run = p.solve(bench, B, "--method", method)
            excess = float(np.max(errors_of(run) / dense))
            settled = all(warning["code"] != "unsettled" for warning in run.summary["warnings"])
            cells.append(f"{excess:.3f}" + ("" if settled else ", unsettled"))
            worst = max(worst, excess if settled else 0)
        print_row(p.name, *cells)
    return bool(worst <= 1.05)


def main() -> int:
    parts = {part.__name__: part for part in (ill_posed, benign, noise_free, routes)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts), help=f"of {', '.join(parts)}")
    parser.add_argument("--seed", type=int, default=0, help="of the noise and the random solutions")
    parser.add_argument("--build", type=Path, default=Path("build"), help="the build folder")
    parser.add_argument(
        "--launcher", default=shutil.which("mpirun", path=Path(sys.prefix) / "bin") or "mpirun"
    )
    arguments = parser.parse_args()
    with TemporaryDirectory(prefix="tikho-trial-") as folder:
        bench = Bench(arguments.build.resolve(), arguments.launcher, 1, Path(folder), None)
        passed = [parts[name](bench, arguments.seed) for name in arguments.parts]
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
