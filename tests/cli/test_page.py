"""report.html, as a browser shows it."""

import json
import re
from typing import Any

import numpy as np
import pytest
from browser import hovered, view
from conftest import Run, Tikho

BASE64 = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"


def page_data(run: Run) -> Any:
    return json.loads(re.findall(r"^showRun\((.*)\);$", (run.folder / "report.html").read_text(), re.M)[0])


def test_a_line_problem_shows_its_choice_on_every_plot(tikho: Tikho) -> None:
    grid = ("--alpha", "1e-9:1:120", "--rank", "1:12", "--select", "gcv")
    run = tikho.solve("--problem", "shaw", "--size", 100, *grid, processes=3)
    seen = view(run.folder / "report.html")
    figures = seen["figures"]
    assert f"rank {run.solution['rank']}, chosen by the rule gcv" in seen["text"]
    assert {"Solution", "Residuals", "Time by phase"} < figures.keys()
    for title in ("The rule: gcv", "α × rank", "L-curve", "Picard plot", "Filter factors"):
        assert figures[title]["marked"], title
    assert hovered(figures["α × rank"], "α") == pytest.approx(run.solution["alpha"], rel=1e-3)
    assert hovered(figures["α × rank"], "rank") == run.solution["rank"]
    assert {"10⁻⁸", "10⁻⁴"} < set(figures["α × rank"]["labels"])


def test_names_stay_text_and_coefficients_have_their_values(tikho: Tikho) -> None:
    names = ["</script><img src=x>", "<!--<script>", "größe", "y"]
    table = np.random.default_rng(1).normal(size=(40, 4))
    table[:, 3] += table[:, :3] @ [9, -5, 1]
    np.savetxt(tikho.directory / "<b>.csv", table, delimiter=",", header=",".join(names), comments="")
    run = tikho.solve("<b>.csv", "--target", "y", "--uncertainty", processes=2)
    seen = view(run.folder / "report.html")
    assert seen["text"].startswith("<b>.csv")
    assert all(name in seen["text"] for name in names[:3])
    assert all(seen["figures"][title]["marked"] for title in ("Coefficient paths", "L-curve"))
    assert seen["figures"]["Coefficients"]["hover"].startswith(names[1])
    assert hovered(seen["figures"]["Coefficients"], "coefficient") == pytest.approx(run.x[1], rel=1e-3)


@pytest.mark.parametrize(("size", "cell"), [("513x300", (1, 3, 2)), ("40x66x70", (3, 2, 2))])
def test_a_large_image_is_averaged_into_a_small_page(tikho: Tikho, size: str, cell: tuple[int, ...]) -> None:
    run = tikho.solve("--problem", "blur", "--size", size, "--alpha", 1, "--tol", 0.01, processes=3)
    image = page_data(run)["images"]["x"]
    digits = np.array([BASE64.index(digit) for digit in image["levels"]]).reshape(-1, 2)
    span = image["high"] - image["low"]
    x = run.x.reshape(image["size"])
    x = np.pad(x, [(0, -n % side) for n, side in zip(x.shape, cell, strict=True)], constant_values=np.nan)
    cells = x.reshape(-1, cell[0], x.shape[1] // cell[1], cell[1], x.shape[2] // cell[2], cell[2])
    means = np.nanmean(cells, axis=(1, 3, 5)).ravel()
    np.testing.assert_allclose(image["low"] + span * (digits @ [64, 1]) / 4095, means, atol=span / 8000)
    assert (run.folder / "report.html").stat().st_size < 2e6
    assert {"Solution", "Truth", "Convergence"} < view(run.folder / "report.html")["figures"].keys()


def test_a_huge_grid_and_a_long_residual_are_thinned_without_losing_the_choice_or_an_outlier(
    tikho: Tikho,
) -> None:
    random = np.random.default_rng(2)
    A, b = random.normal(size=(30001, 60)), random.normal(size=30001)
    b[12345] = 50
    run = tikho.solve(*tikho.save(A=A, b=b), "--alpha", "1:1e7:700", "--rank", "1:60", "--select", "gcv")
    data = page_data(run)
    assert (run.folder / "report.html").stat().st_size < 2e6
    assert {key: data["choices"][0][key] for key in ("alpha", "rank", "steps")} in data["sweep"]["points"]
    assert max(data["residual"]["high"]) == pytest.approx(run.array("residual").max())


@pytest.mark.parametrize("options", [("--alpha", "0"), ("--alpha", "0,1,2", "--select", "none")])
def test_a_run_with_nothing_to_plot_still_has_its_page(tikho: Tikho, options: tuple[str, ...]) -> None:
    run = tikho.solve(*tikho.save(A=[[0.0]], b=[0.0]), *options)
    assert "Time by phase" in view(run.folder / "report.html")["figures"]


def test_several_parameters_are_shown(tikho: Tikho) -> None:
    random = np.random.default_rng(2)
    A = random.normal(size=(30, 6))
    files = tikho.save(A=A, B=A[:, :2] + random.normal(size=(30, 2)), groups=np.arange(6) // 3)
    run = tikho.solve(*files[:2], "--column-groups", files[2])
    assert "Each target has its own alphas, by the rule reml" in view(run.folder / "report.html")["text"]
    run = tikho.solve(*files[:2], "--penalty", "identity*1.25", "--penalty", "diff1*auto")
    assert re.search(r"penalty weights\s*1.25, ", view(run.folder / "report.html")["text"])
