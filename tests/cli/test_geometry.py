"""Masks and spacing, against differences that NumPy builds from the indices of the cells."""

import browser
import numpy as np
import pytest
from numpy.testing import assert_allclose


def differences(mask, spacing, order):
    numbers = np.where(mask, np.cumsum(mask).reshape(mask.shape) - 1, -1)
    rows = []
    for axis, step in enumerate(spacing):
        windows = np.lib.stride_tricks.sliding_window_view(numbers, order + 1, axis).reshape(-1, order + 1)
        for window in windows[(windows >= 0).all(axis=1)]:
            rows.append(np.zeros(mask.sum()))
            rows[-1][window] = np.diff(np.eye(order + 1), order, axis=0)[0] / step**order
    return np.array(rows)


def masked_problem(shape):
    random = np.random.default_rng(len(shape))
    mask = random.random(shape) < 0.8
    return random.standard_normal((60, mask.sum())), random.standard_normal(60), mask


@pytest.mark.parametrize(
    ("shape", "spacing", "order", "method", "processes"),
    [
        ((40,), (0.5,), 2, "svd", 2),
        ((9, 7), (2, 0.5), 1, "svd", 1),
        ((9, 7), (2, 0.5), 2, "lsqr", 4),
        ((4, 5, 3), (1, 2, 0.7), 1, "lsqr", 3),
    ],
)
def test_differences_and_squares_follow_the_mask(tikho, shape, spacing, order, method, processes):
    A, b, mask = masked_problem(shape)
    *files, mask_file = tikho.save(A=A, b=b, mask=mask)
    grid = ["--mask", mask_file, "--spacing", ",".join(map(str, spacing)), "--recover", "checkerboard:4"]
    options = ["--penalty", f"diff{order}", "--alpha", 3, "--method", method, "--tol", 1e-10]
    run = tikho.solve(*files, *grid, *options, processes=processes)
    L = differences(mask, spacing, order)
    inverse = np.linalg.solve(A.T @ A + 3 * L.T @ L, A.T)
    squares = sum((index + 0.5) * step // 4 for index, step in zip(np.indices(shape), spacing, strict=True))
    assert_allclose(run.x, inverse @ b, atol=1e-8)
    assert_allclose(run.array("recovered"), inverse @ A @ (-1) ** squares[mask], atol=1e-8)
    expected = {"shape": [*shape], "spacing": [*spacing], "masked": True, "squares": [4] * len(shape)}
    assert run.summary["geometry"] == expected
    assert f"of which the mask keeps {mask.sum()}" in run.stdout


def test_a_mask_may_be_text_or_a_vector_and_is_never_assumed(tikho):
    A, b, mask = masked_problem((9, 7))
    *files, flat = tikho.save(A=A, b=b, flat=mask.ravel())
    np.savetxt(tikho.directory / "mask.txt", mask, fmt="%d")
    options = [*files, "--penalty", "diff1", "--alpha", 1]
    L = differences(mask, (3, 3), 1)
    for grid in ["mask.txt"], [flat, "--shape", "9x7"]:
        run = tikho.solve(*options, "--spacing", 3, "--mask", *grid)
        assert_allclose(run.x, np.linalg.solve(A.T @ A + L.T @ L, A.T @ b), atol=1e-11)
    assert f"one line of {mask.sum()} cells; for a map" in tikho.solve(*options).stdout


def test_masked_cells_are_blank_on_the_page(tikho):
    mask = np.hypot(*(np.indices((9, 9)) - 4)) > 2
    *files, mask_file = tikho.save(A=np.eye(mask.sum()), b=np.arange(mask.sum()), mask=mask)
    run = tikho.solve(*files, "--mask", mask_file, "--alpha", 1)
    assert "masked" in browser.view(run.folder / "report.html")["figures"]["Solution"]["hover"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--mask full.npy", "the mask has 63 nonzero cells of 63, but A has"),
        ("--mask mask.npy --shape 7x9", "--shape differs from the shape of the mask"),
        ("--mask mask.npy --spacing 1,2,3", "a value for each axis of the shape, which has 2, not 3"),
        ("--spacing 1,0", "positive lengths"),
        ("--mask mask.npy --spacing 2 --recover checkerboard:1", "cannot be smaller than a cell"),
        ("--recover checkerboard:2,2", "one for each axis of the shape, which has 1"),
    ],
)
def test_a_grid_that_does_not_fit_is_refused(tikho, options, message):
    A, b, mask = masked_problem((9, 7))
    files = tikho.save(A=A, b=b, mask=mask, full=np.ones((9, 7)))[:2]
    assert message in tikho.refused("solve", *files, *options.split(), processes=1 + ("full" in options))
