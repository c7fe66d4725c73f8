"""The seeded trial of the rules that choose alpha. Prints Markdown, and fails if `auto` misses a bound.

Each problem is solved once, with a target for every noise level and draw.
"""

from __future__ import annotations

import argparse
import shutil
import sys
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import scipy.io
import scipy.linalg
import scipy.signal

from common import Array, Bench, Solve
from kernels import kernels

LEVELS = (1e-4, 1e-3, 1e-2, 1e-1)
DRAWS = 25
RULES = ("auto", "rgcv", "gcv", "reml", "lcurve", "quasi")

# The constants of the rule were set on these,
TUNING = (
    "shaw 32", "shaw 400", "phillips 32", "phillips 400", "baart 32", "baart 400", "foxgood 32",
    "foxgood 400", "deriv2 32", "deriv2 400", "heat 400", "blur 28", "tomo 24", "spectrum 600x100",
    "spectrum 100x300", "blur:truth=spiky 28", "seismic 24",
)  # fmt: skip
# and never on these.
HELD_OUT = (
    "gravity 64", "gravity:depth=0.75 1000", "i_laplace 100", "heat:kappa=0.5 100",
    "tomo:span=90 24", "tomo:angles=10 28", "blur:width=3,truth=smooth 28", "blur:width=1.5 9x9x9",
    "spectrum:decay=power,condition=1e5 300x300", "spectrum:condition=1e12,smoothness=1 2000x60",
    "collinear 400x40",
)  # fmt: skip


@dataclass(frozen=True)
class Problem:
    name: str
    A: Array
    x: Array

    def data(self, levels: Array, correlation: float = 0) -> Array:
        """A column for each level, which is relative to the root mean square of b."""
        b = self.A @ self.x
        noise = np.random.default_rng(zlib.crc32(self.name.encode())).standard_normal((len(b), len(levels)))
        noise = scipy.signal.lfilter([np.sqrt(1 - correlation**2)], [1, -correlation], noise, axis=0)
        return np.asarray(b[:, None] + noise * levels * np.sqrt(np.mean(b**2)))

    def solve(self, bench: Bench, B: Array, *options: str) -> Solve:
        A, b, x = bench.save(A=self.A, b=B, x=self.x)
        return bench.solve(A, b, "--truth", x, *options)


def generate(bench: Bench, name: str) -> Problem:
    folder = bench.scratch / "problem"
    family, size = name.split()
    bench.tikho("generate", family, "--size", size, "--out", folder)
    A = (
        np.load(folder / "A.npy")
        if (folder / "A.npy").exists()
        else scipy.io.mmread(folder / "A.mtx", spmatrix=False).toarray()
    )
    problem = Problem(name, A, np.load(folder / "x_true.npy"))
    shutil.rmtree(folder)
    return problem


def ill_posed_problems(bench: Bench) -> list[Problem]:
    return [generate(bench, name) for name in TUNING + HELD_OUT] + [Problem(*parts) for parts in kernels()]


def ratios(bench: Bench, problem: Problem, correlation: float) -> pd.DataFrame:
    """For each target and rule, the error of its choice over the least on the grid."""
    run = problem.solve(bench, problem.data(np.repeat(LEVELS, DRAWS), correlation))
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


def digest(ratio: pd.Series[float]) -> str:
    return f"{ratio.quantile(0.95):.3g}, {(ratio > 2).mean():.1%}, {(ratio > 10).mean():.1%}"


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_head(*cells: str) -> None:
    print()
    print_row(*cells)
    print_row(*["---"] * len(cells))


def ill_posed(bench: Bench) -> bool:
    problems = ill_posed_problems(bench)
    white = {p.name: ratios(bench, p, 0) for p in problems}
    print_head("problem", "shape", "auto: 95th percentile, over 2×, over 10×", "worst")
    for p in problems:
        print_row(
            p.name,
            "{}×{}".format(*p.A.shape),
            digest(white[p.name]["auto"]),
            f"{white[p.name]['auto'].max():.2f}",
        )
    groups = {
        "tuning": pd.concat(white[name] for name in TUNING),
        "held out, in the gallery": pd.concat(white[name] for name in HELD_OUT),
        "the gallery": pd.concat(white[name] for name in TUNING + HELD_OUT),
        "other kernels": pd.concat(white[name] for name, _, _ in kernels()),
        "all": pd.concat(white.values()),
        "all, noise correlated at 0.5": pd.concat(ratios(bench, p, 0.5) for p in problems),
        "all, noise correlated at 0.9": pd.concat(ratios(bench, p, 0.9) for p in problems),
    }
    print_head("problems", *RULES)
    for name, group in groups.items():
        print_row(name, *(digest(group[rule]) for rule in RULES))
    auto = groups["all"]["auto"]
    return bool(auto.quantile(0.95) <= 1.5 and (auto > 2).mean() <= 0.02 and auto.max() <= 10)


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


def benign(bench: Bench) -> bool:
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
        B = p.data(np.r_[0, np.repeat(LEVELS, DRAWS)])
        ours = np.asarray(p.solve(bench, B).table("targets")["error"])
        plain = np.linalg.norm(np.linalg.lstsq(p.A, B)[0] - p.x[:, None], axis=0) / np.linalg.norm(p.x)
        ratio = ours[1:] / plain[1:]
        print_row(
            p.name, f"{ours[0]:.0e}", f"{plain[0]:.0e}", f"{ratio.max():.2f}", f"{(ratio > 2).mean():.0%}"
        )
        passed &= bool(np.all(ours <= np.maximum(2 * plain, 1e-6)))
    return passed


def noise_free(bench: Bench) -> bool:
    print_head("problem, without noise", "error", "least squares'")
    passed = True
    for p in ill_posed_problems(bench):
        b = p.data(np.zeros(1))
        ours, plain = (
            p.solve(bench, b, *given).summary["solutions"][0]["error"] for given in ([], ["--alpha", "0"])
        )
        print_row(p.name, f"{ours:.1e}", f"{plain:.1e}")
        passed &= ours <= max(2 * plain, 1e-6)
    return passed


def main() -> int:
    parts = {part.__name__: part for part in (ill_posed, benign, noise_free)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts), help=f"of {', '.join(parts)}")
    parser.add_argument("--build", type=Path, default=Path("build"), help="the build folder")
    parser.add_argument(
        "--launcher", default=shutil.which("mpirun", path=Path(sys.prefix) / "bin") or "mpirun"
    )
    arguments = parser.parse_args()
    with TemporaryDirectory(prefix="tikho-trial-") as folder:
        bench = Bench(arguments.build.resolve(), arguments.launcher, 1, Path(folder), None)
        passed = [parts[name](bench) for name in arguments.parts]
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
