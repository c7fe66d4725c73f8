"""The default rule under correlated noise, in each form of the dense reduction and on the iterations."""

import numpy as np
import pytest
import scipy.signal
from conftest import Tikho
from numpy.testing import assert_allclose
from scipy.signal import lfilter


@pytest.mark.parametrize(
    ("m", "n", "options"),
    [(600, 40, ""), (600, 40, "--penalty diff1"), (150, 150, "--penalty diff1"), (150, 500, "")],
)
def test_the_correlation_is_reported_alike_on_any_processes(
    tikho: Tikho, m: int, n: int, options: str
) -> None:
    s, t = np.linspace(0, 1, m), np.linspace(0, 1, n)
    A = np.exp(-200 * np.subtract.outer(s, t) ** 2)
    b = A @ np.exp(-40 * (t - 0.4) ** 2)
    noise = scipy.signal.lfilter([1], [1, -0.8], np.random.default_rng(0).standard_normal(m))
    np.save(tikho.directory / "A.npy", A)
    np.save(tikho.directory / "b.npy", b + 0.002 * b.max() * noise)
    one, three = (tikho.solve("A.npy", "b.npy", *options.split(), processes=count) for count in (1, 3))
    assert one.solution["noise_correlation"] == pytest.approx(0.8, abs=0.11)
    assert three.solution["noise_correlation"] == one.solution["noise_correlation"]
    assert_allclose(one.table("targets").noise_correlation, one.solution["noise_correlation"])
    assert_allclose(three.solution["alpha"], one.solution["alpha"], rtol=1e-4)


@pytest.mark.parametrize("method", ["lsqr", "factor"])
def test_a_penalty_on_the_routes_for_large_problems(tikho: Tikho, method: str) -> None:
    """The noise level is right only if the colour of the residual is allowed for."""
    problem = "--problem", "blur:truth=smooth", "--size", 16, "--penalty", "diff2", "--noise-correlation", 0.9
    dense = tikho.solve(*problem, "--method", "svd").solution
    one, three = (tikho.solve(*problem, "--method", method, processes=count).solution for count in (1, 3))
    assert one["noise_correlation"] == three["noise_correlation"] == pytest.approx(0.9, abs=0.11)
    assert_allclose(three["alpha"], one["alpha"], rtol=1e-2)
    assert_allclose(one["error"], dense["error"], rtol=0.1)
    assert_allclose(one["noise_std"], dense["noise_std"], rtol=0.25)


@pytest.mark.parametrize("method", ["lsqr", "partial"])
def test_an_iteration_finds_what_svd_does(tikho: Tikho, method: str) -> None:
    problem = ("--problem", "gravity", "--size", 1700, "--noise-correlation", 0.9)
    dense = tikho.solve(*problem, "--method", "svd").solution
    one, three = (tikho.solve(*problem, "--method", method, processes=count).solution for count in (1, 3))
    assert one["noise_correlation"] == three["noise_correlation"] == pytest.approx(0.9, abs=0.11)
    assert one["error"] < 1.1 * dense["error"]
    assert three["alpha"] == pytest.approx(one["alpha"], rel=0.02)


@pytest.mark.parametrize(("problem", "size", "kind"), [("heat", 100, "singular"), ("tomo", 24, "ritz")])
def test_lsqr_decomposes_what_costs_more_to_probe(tikho: Tikho, problem: str, size: int, kind: str) -> None:
    options = "--problem", problem, "--size", size, "--noise-correlation", 0.9
    dense = tikho.solve(*options, "--method", "svd").solution
    for processes in 1, 3:
        run = tikho.solve(*options, "--method", "lsqr", processes=processes)
        assert run.summary["method"] == "lsqr"
        assert set(run.table("spectrum")["kind"]) == {kind}
        assert run.solution["alpha"] == pytest.approx(dense["alpha"], rel=0.2 if kind == "ritz" else 1e-4)


def test_a_pinned_row_does_not_hide_the_correlation_from_lsqr(tikho: Tikho) -> None:
    """The row makes lsqr rescale, and solve each alpha by itself."""
    t = np.linspace(0, 1, 80)
    A, x = np.maximum(0, 1 - 16 * np.subtract.outer(t, t) ** 2) ** 2, np.sin(np.pi * t) ** 2
    noise = lfilter([1], [1, -0.9], np.random.default_rng(0).normal(size=80)) * 0.05
    pinned = np.arange(80) == 40
    files = tikho.save(A=A, b=A @ x + noise * ~pinned, w=np.where(pinned, 1e16, 1), x=x)
    options = *files[:2], "--weights", files[2], "--truth", files[3]
    dense = tikho.solve(*options, "--method", "svd").solution
    for processes in 1, 3:
        run = tikho.solve(*options, "--method", "lsqr", processes=processes)
        assert run.summary["rule"] == "decay"
        assert run.solution["noise_correlation"] >= 0.5
        assert run.solution["error"] < 1.5 * dense["error"]
    assert (
        tikho.solve(*options, "--method", "lsqr", "--select", "mgcv").solution["error"] > 3 * dense["error"]
    )


def test_lsqr_finds_the_same_without_room_for_its_vectors(tikho: Tikho) -> None:
    problem = ("--problem", "tomo", "--size", 36, "--noise-level", 0.2, "--noise-correlation", 0.9)
    ample, cramped = (
        tikho.solve(*problem, "--method", "lsqr", "--memory", size).solution for size in ("1G", "3M")
    )
    assert cramped["noise_correlation"] == ample["noise_correlation"] > 0
    assert cramped["alpha"] == pytest.approx(ample["alpha"], rel=1e-3)


def test_a_smooth_image_is_not_taken_for_noise(tikho: Tikho) -> None:
    problem = "--problem", "blur:truth=smooth", "--size", 96, "--noise-level", 0.03
    run = tikho.solve(*problem, "--noise-correlation", 0.9, "--method", "lsqr")
    assert run.solution["noise_correlation"] == pytest.approx(0.9, abs=0.11)
    assert run.solution["error"] < 1.5 * run.table("sweep")["error"].min()


@pytest.mark.parametrize("correlation", [0, 0.9])
@pytest.mark.parametrize(("size", "method"), [(32, "gram"), (64, "lsqr")])
def test_the_sharp_edges_of_a_phantom_are_not_taken_for_noise(
    tikho: Tikho, size: int, method: str, correlation: float
) -> None:
    """Their coefficients lie on a plateau, as those of an error in A do."""
    options = "--problem", "tomo", "--size", size, "--noise-correlation", correlation, "--method", method
    run = tikho.solve(*options)
    assert run.solution["alpha"] > 0
    assert run.solution["error"] < 1.15 * run.table("sweep")["error"].min()
