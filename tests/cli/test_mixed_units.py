"""The default rule on regressions whose columns differ greatly in size, given as arrays with no intercept."""

from pathlib import Path

import numpy as np
import pytest
from conftest import Tikho
from numpy.testing import assert_allclose
from oracle import Problem, exact, precision, rounded


@pytest.mark.parametrize(("name", "terms"), [("Filip", 11), ("Pontius", 3), ("Wampler1", 6), ("Longley", 0)])
def test_nist_regressions_keep_every_term(tikho: Tikho, data: Path, name: str, terms: int) -> None:
    rows = np.loadtxt(data / f"nist/{name}.dat", skiprows=60)
    A = np.vander(rows[:, 1], terms) if terms else np.c_[rows[:, 1:], np.ones(len(rows))]
    with precision():
        problem = Problem(exact(A), exact(rows[:, :1]), exact(np.ones(len(A))), exact(np.zeros(A.shape[1])))
        right = rounded(problem.solutions(0)[:, 0])
    assert_allclose(tikho.solve(*tikho.save(A=A, b=rows[:, 0])).x, right, rtol=1e-6)


@pytest.mark.parametrize("options", [[], ["--intercept"], ["--penalty", "diff1"], ["--rank", "auto"]])
@pytest.mark.parametrize("size", [1e-6, 1e6])
def test_one_column_in_other_units(tikho: Tikho, options: list[str], size: float) -> None:
    rng, scales = np.random.default_rng(1), np.r_[size, np.ones(5)]
    A, x = rng.normal(size=(16, 6)), np.array([1, -1, 2, 1, -2, 1])
    run = tikho.solve(*tikho.save(A=A * scales, b=A @ x + 0.01 * rng.normal(size=16)), *options)
    assert_allclose(run.x * scales, x, atol=0.03)
