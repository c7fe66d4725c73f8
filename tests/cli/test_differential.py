"""Random combinations of options, shapes, routes and scales, against a high-precision answer.

differential.py runs the same cases as a script, on any seeds.
"""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from cases import draw
from comparison import misses
from conftest import Run, Tikho
from differential import tally, try_case, try_in
from oracle import Problem, exact, precision, rounded
from scipy.optimize import lsq_linear

SEEDS = range(160)


def test_no_case_is_wrong() -> None:
    with ThreadPoolExecutor(3) as pool:
        outcomes = list(pool.map(try_case, map(draw, SEEDS)))
    failures = [str(outcome) for outcome in outcomes if outcome.failed]
    assert not failures, "\n".join([*failures, tally(outcomes)])
    assert sum(outcome.result == "right" for outcome in outcomes) >= 0.9 * len(outcomes), tally(outcomes)


@pytest.mark.parametrize("columns", ["large", "small"])
def test_a_small_error_in_any_coefficient_of_note_is_seen(tikho: Tikho, columns: str) -> None:
    """One of the two norms is blind to each: the largest coefficient, and that of the largest column."""
    plain = dict.fromkeys(
        ["deficiency", "rows", "targets", "intercept", "penalty", "prior", "bounds"], "none"
    )
    fixed = {"method": "svd", "processes": "1", "shape": "tall", "entries": "normal", "b": "model"}
    case = draw(0, {**plain, **fixed, "columns": columns, "grid": "zero", "extra": "none"})
    assert try_in(tikho.directory, case).result == "right"
    run = Run(tikho.directory / "run")
    x = run.x
    for j in (case.units.argmin(), case.units.argmax()):
        np.save(run.folder / "x.npy", x + 1e-4 * case.units * (np.arange(len(x)) == j))
        assert [miss.excused for miss in misses(case, run)] == [False]


def test_the_oracle_agrees_with_lapack_on_a_plain_problem() -> None:
    rng = np.random.default_rng(0)
    A, B, weights = rng.normal(size=(12, 5)), rng.normal(size=(12, 1)), rng.uniform(1, 2, 12)
    A[:, 4] = A[:, 0]
    weighted, b = np.sqrt(weights)[:, None] * A, np.sqrt(weights) * B[:, 0]
    U, sigma, Vt = np.linalg.svd(weighted, full_matrices=False)
    boxed = lsq_linear(np.r_[weighted, np.eye(5)], np.r_[b, np.zeros(5)], (0, 0.1), "bvls").x
    with precision():
        zeros, ones = exact(np.zeros(5)), exact(np.ones(5))
        problem = Problem(exact(A), exact(B), exact(weights), zeros)
        pairs: list[tuple[object, object]] = [
            (problem.solutions(0)[:, 0], np.linalg.pinv(weighted) @ b),
            (problem.filtered(0, 2, None)[:, 0], Vt[:2].T @ (U.T @ b / sigma)[:2]),
            (problem.bounded(0, 1, (zeros, ones / 10), zeros, ones), boxed),
        ]
        centred = replace(problem, intercept=True)
        pairs.append((centred.leave_one_out(0.5), centred.cross_validation(0.5, folds=12)))
    for got, right in pairs:
        np.testing.assert_allclose(rounded(got), rounded(right), atol=1e-12)
