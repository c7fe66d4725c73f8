"""Huber's loss on data with outliers, against least squares on the same data without them."""

import numpy as np
import pytest

import tikho

pytestmark = pytest.mark.filterwarnings("ignore::tikho.SolverWarning")


@pytest.mark.parametrize(
    ("name", "size", "options"),
    [
        ("phillips", 100, {}),
        ("deriv2", 100, {}),
        ("gravity", 100, {"method": "lsqr"}),
        ("gravity", 100, {"penalty": "diff1"}),
        ("seismic", 10, {}),
    ],
)
def test_three_percent_of_gross_outliers_cost_little(name, size, options):
    p = tikho.problem(name, size=size)
    exact, rng = p.A @ p.x_true, np.random.default_rng(11)
    m, deviation = len(exact), 0.01 * np.sqrt(np.mean(exact**2))
    errors = []
    for gross in (30, 100, 1000) * 2:
        clean = exact + deviation * rng.normal(size=m)
        spoilt, rows = clean.copy(), rng.choice(m, 3 * m // 100, replace=False)
        spoilt[rows] += gross * deviation * rng.choice([-1, 1], len(rows))
        fits = (
            tikho.solve(p.A, clean, **options),
            tikho.solve(p.A, spoilt, loss="huber", **options),
            tikho.solve(p.A, spoilt, **options),
        )
        assert fits[1].converged
        errors.append([np.linalg.norm(fit.x - p.x_true) for fit in fits])
    clean_error, huber_error, squares_error = np.mean(errors, axis=0)
    assert huber_error < 1.25 * clean_error
    assert squares_error > 1.1 * huber_error


@pytest.mark.parametrize("gross", [100, 1000])
def test_outliers_pass_neither_for_signal_nor_for_correlated_noise(gross):
    p = tikho.problem("heat", size=200)
    exact, rng = p.A @ p.x_true, np.random.default_rng(2)
    deviation = 0.01 * np.sqrt(np.mean(exact**2))
    clean = exact + deviation * rng.normal(size=200)
    spoilt = clean.copy()
    spoilt[40::30] += gross * deviation * rng.choice([-1, 1], 6)
    fit = tikho.solve(p.A, spoilt, loss="huber")
    assert np.linalg.norm(fit.x - p.x_true) < 1.5 * np.linalg.norm(tikho.solve(p.A, clean).x - p.x_true)
    assert fit.noise_std == pytest.approx(deviation, rel=0.3)
