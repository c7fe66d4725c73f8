"""The seeded trial of two penalties with a chosen weight. Prints Markdown, and fails if a bound is missed.

Each choice's error is compared with the least on a full grid of the weight and alpha, which NumPy finds.
"""

from __future__ import annotations

import argparse
import sys
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
import scipy.linalg

from common import Array
from trial import digest, print_head, print_row
from trial_problems import Problem, generate

LEVELS = (1e-3, 1e-2, 1e-1)
WEIGHTS = np.geomspace(1e-3, 1e4, 22)
LINES = ("shaw 64", "phillips 64", "deriv2 64", "gravity 64", "heat 64", "baart 64")
IMAGES = ("blur 16", "blur:width=2,truth=smooth 16", "tomo 16", "tomo:angles=8 16", "seismic 16")
SHORT = ("phillips 64", "gravity 64", "tomo:angles=8 16")


@dataclass(frozen=True)
class Case:
    kind: str
    problem: Problem  # with a column of x for each trial
    terms: tuple[str, str]
    shape: tuple[int, ...]

    def matrix(self, term: str) -> Array:
        n = self.problem.A.shape[1]
        if term == "identity":
            return np.eye(n)
        axes = ["xy".index(term[5])] if term[5:] else range(len(self.shape))
        cells = np.eye(n).reshape(*self.shape, n)
        return np.vstack([np.diff(cells, int(term[4]), axis).reshape(-1, n) for axis in axes])


def from_prior(case: Case, weights: Array, random: np.random.Generator) -> Case:
    """The case with a random x for each weight, drawn from the prior that the penalty stands for."""
    first, second = (case.matrix(term).T @ case.matrix(term) for term in case.terms)
    columns = []
    for weight in weights:
        values, vectors = np.linalg.eigh(first + weight**2 * second)
        columns.append(
            vectors @ (random.standard_normal(len(values)) / np.sqrt(np.maximum(values, values[1])))
        )
    problem = Problem(case.problem.name, case.problem.A, np.column_stack(columns))
    return Case(f"{case.kind}, x from the prior", problem, case.terms, case.shape)


def cases(names: tuple[str, ...], count: int, seed: int) -> Iterator[Case]:
    random = np.random.default_rng(seed)
    for name in names:
        made = generate(name)
        problem = Problem(name, made.A, np.tile(made.x[:, None], count))
        if name in LINES:
            pairs = [(Case("lines, identity and diff1", problem, ("identity", "diff1"), (64,)), 1.0, 30)]
        else:
            pairs = [
                (Case("images, identity and diff1", problem, ("identity", "diff1"), (16, 16)), 0.3, 10),
                (Case("images, diff1x and diff1y", problem, ("diff1x", "diff1y"), (16, 16)), 0.1, 10),
            ]
        for case, least, greatest in pairs:
            yield case
            yield from_prior(case, np.exp(random.uniform(np.log(least), np.log(greatest), count)), random)


def least_errors(case: Case, B: Array) -> Array:
    """For each weight of the grid and each trial, by the generalised SVD from a QR factorisation."""
    A, x = case.problem.A / np.linalg.norm(case.problem.A), case.problem.x
    first, second = map(case.matrix, case.terms)
    alphas, errors = np.geomspace(1e-10, 1e4, 71), []
    for weight in WEIGHTS:
        L = np.vstack([first, weight * second])
        Q, R = np.linalg.qr(np.vstack([A, L / np.linalg.norm(L)]))
        U, c, Vt = np.linalg.svd(Q[: len(A)], full_matrices=False)
        basis, beta = scipy.linalg.solve_triangular(R, Vt.T), U.T @ B / np.linalg.norm(case.problem.A)
        filters = c / (c**2 + alphas[:, None] * np.maximum(1 - c**2, 0))
        errors.append(np.linalg.norm(basis @ (filters[:, :, None] * beta) - x, axis=1).min(axis=0))
    return np.asarray(np.array(errors) / np.linalg.norm(x, axis=0))


def ratios(case: Case, levels: Array, seed: int) -> pd.DataFrame:
    B = case.problem.data(levels, seed)
    best = least_errors(case, B).min(axis=0)
    first, second = case.terms
    ways: dict[str, dict[str, object]] = {
        "auto": {"penalty": [first, (second, "auto")]},
        "reml": {"penalty": [first, (second, "auto")], "select": "reml"},
        "equal weights": {"penalty": [first, second]},
    }
    rows = []
    for x, b in zip(case.problem.x.T, B.T, strict=True):
        one = Problem(case.problem.name, case.problem.A, x)
        results = {way: one.solve(b, shape=case.shape, **options) for way, options in ways.items()}
        errors = {way: result.targets["error"][0] for way, result in results.items()}
        rows.append(errors | {"auto's weight, the best α": np.nanmin(results["auto"].sweep["error"])})
    return pd.DataFrame(rows).div(best, axis=0).assign(kind=case.kind)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--draws", type=int, default=3, help="at each level of noise")
    parser.add_argument("--short", action="store_true", help="a few of the problems")
    arguments = parser.parse_args()
    names = SHORT if arguments.short else (*LINES, *IMAGES)
    levels = np.repeat(LEVELS, arguments.draws)
    table = pd.concat(
        ratios(case, levels, arguments.seed) for case in cases(names, len(levels), arguments.seed)
    )
    ways = [name for name in table if name != "kind"]
    print_head("problems", "trials", "auto within 1.25×", *ways)
    for kind, part in (*table.groupby("kind"), ("all", table)):
        print_row(
            kind, len(part), f"{(part['auto'] <= 1.25).mean():.0%}", *(digest(part[way]) for way in ways)
        )
    return 0 if table["auto"].quantile(0.95) <= 2 else 1


if __name__ == "__main__":
    sys.exit(main())
