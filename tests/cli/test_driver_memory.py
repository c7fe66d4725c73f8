"""Bounds, leave-one-out, folds and a penalty matrix stay within --memory, and --dry-run tells their peak."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import pytest
import scipy.sparse
from test_loading_memory import BUFFERS, Meter

SHAPES = {"wide": (26, 80_000, 1), "tall": (100_000, 100, 1), "many": (3000, 100, 2000)}


def write_problem(meter: Meter, name: str) -> list[object]:
    normal = np.random.default_rng(0).normal
    if name == "long":
        blur = scipy.sparse.diags([0.25, 0.5, 0.25], [-1, 0, 1], shape=(400_000, 400_000)).tocsr()
        scipy.sparse.save_npz(meter.directory / "A.npz", blur, compressed=False)
        return ["A.npz", *meter.save(b=normal(size=400_000))]
    m, n, targets = SHAPES[name]
    A = normal(size=(m, n))
    return [*meter.save(A=A, B=A @ normal(size=(n, targets)) + normal(size=(m, targets)))]


def peak_of(meter: Meter, *arguments: object) -> float:
    status, peak, printed = meter.peak("solve", *arguments, "--out", "run", "--overwrite")
    assert status == 0, printed
    return peak


@pytest.mark.parametrize(
    ("name", "options", "limit"),
    [
        ("wide", "--alpha 10 --lower 0", 90),  # the active set, and then the iteration
        ("long", "--alpha 1 --lower 0", 170),
        ("long", "--alpha 1 --penalty diff1 --shape 800x500", 170),
        ("many", "--alpha 1 --lower 0", 220),
        ("tall", "--select loo", 170),
        ("many", "--select loo --alpha 1:10:5", 220),
        ("tall", "--folds 3", 100),
    ],
)
def test_the_plan_is_within_a_fifth_and_the_limit_holds(
    tmp_path: Path, monkeypatch: pytest.MonkeyPatch, name: str, options: str, limit: int
) -> None:
    meter = Meter(tmp_path)
    if b"libasan" in Path(meter.command()[0]).read_bytes():
        pytest.skip("the address sanitizer has an allocator of its own")
    monkeypatch.delenv("PETSC_OPTIONS")  # its search for leaks changes how memory is allocated
    idle = peak_of(meter, *meter.save(A=np.eye(9, 4), b=np.ones(9)), "--alpha", 1, "--lower", 0)
    problem = [*write_problem(meter, name), *options.split()]
    planned, planned_idle = meter.planned(*problem)
    used = peak_of(meter, *problem) - idle
    assert used > 100
    assert planned - planned_idle == pytest.approx(used, rel=0.2)
    assert peak_of(meter, *problem, "--memory", f"{limit}M") - idle < limit + BUFFERS
