"""Compares what a run wrote with the oracle's answers.

An error above its tolerance is excused only by the problem's own sensitivity: the exact answer must move
nearly as far when the entries of A and b change in their last place.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import numpy as np
from cases import FOLDS, Array, Case
from conftest import Run
from oracle import Problem, exact, perturbed, precision, rounded

TOLERANCE = 1e-6  # the default of --tol
ITERATIVE_TOLERANCE = 4e-6
FIGURE_TOLERANCE = 1e-5  # scores and variances are squares, and carry the loss of a Gram matrix
ORTHONORMAL = 1e-11
PERTURBATIONS = 3
SENSITIVITY_FACTOR = 30  # a stable method errs by some tens of units in the last place
ZERO = 1e-70  # the oracle's limits leave less than this in place of 0


@dataclass
class Check:
    name: str
    got: Any
    right: Callable[[Problem], Any]  # gives None where the answer is not defined
    distance: Callable[[Array, Array], float]
    tolerance: float


@dataclass
class Miss:
    name: str
    error: float
    sensitivity: float

    @property
    def excused(self) -> bool:
        return bool(np.isfinite(self.error)) and self.error <= SENSITIVITY_FACTOR * self.sensitivity

    def __str__(self) -> str:
        return f"{self.name} off by {self.error:.1e} (sensitivity {self.sensitivity:.0e})"


def in_norm(got: Array, right: Array, scale: Array | float = 1) -> float:
    return float(np.linalg.norm(scale * (got - right)) / max(float(np.linalg.norm(scale * right)), ZERO))


def entrywise(got: Array, right: Array, floor: float = ZERO) -> float:
    return float(np.max(np.abs(got - right) / np.maximum(np.abs(right), floor)))


class Comparison:
    def __init__(self, case: Case, run: Run) -> None:
        self.case, self.run, self.summary = case, run, run.summary
        self.direct = self.summary["method"] in ("svd", "gram")
        self.tolerance = TOLERANCE if self.direct else ITERATIVE_TOLERANCE
        self.problem = cache(self.make_problem)

        # Neither weights nor row factors count in these sizes, so a pinned row masks nothing.
        self.rows = (case.A / case.row_factors[:, None])[case.weights > 0]
        centred = case.has("intercept") and np.ptp(case.row_factors) == 0
        self.column_norms = np.linalg.norm(self.rows - centred * np.median(self.rows, axis=0), axis=0)

    def make_problem(self, perturbation: int) -> Problem:
        case = self.case
        convert = partial(perturbed, seed=perturbation) if perturbation else exact
        return Problem(
            convert(case.A),
            convert(case.B),
            exact(case.weights),
            exact(case.prior),
            None if case.L is None else exact(case.L),
            case.has("intercept"),
            case.has("standardize"),
        )

    def solution(self, problem: Problem, target: int, point: Any, near: Array) -> Any:
        case, alpha, rank, steps = self.case, point["alpha"] or 0, point["rank"], point["steps"]
        if case.has("bounds"):
            box = exact(case.lower), exact(case.upper)
            return problem.bounded(target, alpha, box, exact(np.nan_to_num(near)), exact(case.units))
        if rank is not None and problem.splits_tie(rank):
            return None
        if rank is not None or steps is not None:
            return problem.filtered(alpha, rank, steps)[:, target]
        if alpha == 0 and not self.direct:  # the solution nearest to the prior, whatever L is
            problem = replace(problem, L=None)
        return problem.solutions(alpha)[:, target]

    def solution_checks(self, name: str, x: Array, point: Any, right: Any) -> Iterator[Check]:
        case = self.case
        yield Check(f"{name} by columns", x, right, partial(in_norm, scale=self.column_norms), self.tolerance)
        if not case.has("bounds") or self.problem(0).is_unique(point["alpha"]):
            yield Check(name, x, right, in_norm, self.tolerance)
        else:  # x may be large along a null vector, and so hide an error from the first check
            data = float(np.linalg.norm((case.B / case.row_factors[:, None])[case.weights > 0]))

            def fitted(got: Array, right: Array) -> float:
                size = max(data, float(np.linalg.norm(self.rows @ right)), ZERO)
                return float(np.linalg.norm(self.rows @ (got - right))) / size

            yield Check(f"{name}'s fitted values", x, right, fitted, self.tolerance)
        if case.has("bounds"):
            yield Check(
                f"{name} within bounds", x, lambda _: np.clip(x, case.lower, case.upper), entrywise, 0
            )

    def intercept_check(self, target: int, X: Array) -> Check:
        """The intercept must be the best for the x that came with it, up to the rounding of their sum."""
        x, b = X[:, target], self.case.B[:, target]
        terms = np.average(np.abs(self.case.A) @ np.abs(x) + np.abs(b), weights=self.case.weights)
        return Check(
            "intercept",
            self.run.array("intercept")[target],
            lambda problem: problem.intercepts(exact(X))[target],
            partial(entrywise, floor=max(ZERO, 1e-6 * float(terms))),
            self.tolerance,
        )

    def uncertainty_checks(self, target: int, point: Any) -> Iterator[Check]:
        if not self.direct or not self.problem(0).is_unique(point["alpha"]):
            return
        got, alpha = self.columns("x_std")[:, target] / point["noise_std"], point["alpha"]

        def deviations(problem: Problem) -> Any:
            """The rule decay may widen the prior, by one factor for all unknowns."""
            variances = problem.posterior(alpha)[0]
            if self.summary["rule"] != "decay" or alpha == 0:
                return np.sqrt(variances)
            prior = problem.prior_variances(alpha)
            j = np.argmax(rounded(prior) / np.maximum(rounded(variances), ZERO))
            excess = max(0, exact(got)[j] ** 2 - variances[j])
            return np.sqrt(variances + prior * excess / prior[j] if prior[j] else variances)

        if not point["noise_correlation"]:
            yield Check("x_std", got, deviations, entrywise, FIGURE_TOLERANCE)
        yield Check(
            "resolution",
            self.columns("resolution")[:, target],
            lambda problem: problem.posterior(point["alpha"])[1],
            partial(entrywise, floor=1),
            FIGURE_TOLERANCE,
        )

    def recovery_checks(self, target: int, point: Any) -> Iterator[Check]:
        got, model = self.columns("recovered")[:, target], exact(self.case.files["model.npy"])

        def right(problem: Problem) -> Any:
            return self.solution(replace(problem, B=problem.A @ model[:, None]), 0, point, got)

        return self.solution_checks("recovered", got, point, right)

    def choice_checks(self) -> Iterator[Check]:
        X = self.columns("x")
        for target, point in enumerate(self.summary["solutions"]):
            right = partial(self.solution, target=target, point=point, near=X[:, target])
            yield from self.solution_checks("x", X[:, target], point, right)
            if self.case.has("intercept") and np.isfinite(X).all():
                yield self.intercept_check(target, X)
            if self.case.traits["extra"] == "uncertainty":
                yield from self.uncertainty_checks(target, point)
            if self.case.traits["extra"] == "recover":
                yield from self.recovery_checks(target, point)

    def path_checks(self) -> Iterator[Check]:
        for row, x in zip(self.run.table("sweep").itertuples(), self.run.array("path"), strict=True):
            point = {"alpha": row.alpha, "rank": None, "steps": None}
            if row.converged:
                right = partial(self.solution, target=row.target, point=point, near=x)
                yield from self.solution_checks(f"path at {row.alpha:g}", x, point, right)

    def sweep_checks(self) -> Iterator[Check]:
        rule, files = self.summary["rule"], self.case.files
        scores: dict[str, Callable[..., Any]] = {
            "loo": Problem.leave_one_out,
            "gcv": Problem.gcv,
            "cv": partial(Problem.cross_validation, folds=FOLDS),
            "holdout": lambda p, alpha: p.holdout(
                alpha, exact(files["held_A.npy"]), exact(files["held_B.npy"])
            ),
        }
        if rule not in scores:
            return

        def dof(problem: Problem, alpha: float) -> Any:
            return problem.leverages(alpha).sum()

        for alpha, rows in self.run.table("sweep").groupby("alpha"):
            score, at = partial(scores[rule], alpha=alpha), f"at {alpha:g}"
            yield Check(f"{rule} {at}", rows[rule], score, entrywise, FIGURE_TOLERANCE)
            count = partial(dof, alpha=alpha)
            yield Check(f"dof {at}", rows["dof"], count, partial(entrywise, floor=1), FIGURE_TOLERANCE)

    def saved_checks(self) -> Iterator[Check]:
        for name in "UV":
            Q = np.load(self.run.folder.parent / "svd" / f"{name}.npy")
            if Q.size:
                loss = Q.T @ Q - np.eye(Q.shape[1])
                yield Check(f"{name}^T {name}", loss, lambda _: 0, partial(entrywise, floor=1), ORTHONORMAL)

    def columns(self, name: str) -> Array:
        return self.run.array(name).reshape(self.case.A.shape[1], -1)

    def checks(self) -> Iterator[Check]:
        traits = self.case.traits
        yield from self.path_checks() if traits["rule"] == "path" else self.choice_checks()
        if traits["grid"] == "alphas" and self.direct:
            yield from self.sweep_checks()
        if traits["extra"] == "save_svd":
            yield from self.saved_checks()

    def miss(self, check: Check) -> Miss | None:
        right = check.right(self.problem(0))
        if right is None:
            return None
        error = check.distance(rounded(check.got), rounded(right))
        if error <= check.tolerance:
            return None
        others = (check.right(self.problem(seed)) for seed in range(1, PERTURBATIONS + 1))
        moves = [check.distance(rounded(other), rounded(right)) for other in others if other is not None]
        return Miss(check.name, error, max(moves, default=0))


def misses(case: Case, run: Run) -> list[Miss]:
    """The results that are outside their tolerance, up to the first that has no excuse."""
    found: list[Miss] = []
    with precision():
        comparison = Comparison(case, run)
        for miss in filter(None, map(comparison.miss, comparison.checks())):
            found.append(miss)
            if not miss.excused:
                break
    return found
