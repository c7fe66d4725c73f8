"""--dry-run tells the peak of the iterative methods and of what follows them, and --memory holds."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse
from test_loading_memory import BUFFERS, Meter

QUICK = "--method lsqr --tol 1e-3"
GRID = "--alpha 1,2,3,4,5 --select quasi"


def write_problem(folder: Path, name: str, m: int, n: int, decay: int = 0, first_column: float = 1) -> None:
    """Two diagonals, so that the vectors take most of the memory and few iterations are needed."""
    random = np.random.default_rng(0)
    k = np.arange(max(m, n))
    values = random.uniform(1, 1.3, len(k)) / (1 + k % n) ** decay
    places = np.r_[k % m, k % m], np.r_[k % n, (k + 1) % n]
    A = scipy.sparse.csr_matrix((np.r_[values, 0.2 * values], places), (m, n))
    A.data[A.indices == 0] *= first_column
    scipy.sparse.save_npz(folder / f"{name}.npz", A, compressed=False)
    np.save(folder / f"{name}_b.npy", random.normal(size=m))
    np.save(folder / f"{name}_B.npy", random.normal(size=(m, 6)))


@pytest.fixture(scope="module")
def meter(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Meter]:
    meter = Meter(tmp_path_factory.mktemp("memory"))
    if b"libasan" in Path(meter.command()[0]).read_bytes():
        pytest.skip("the address sanitizer has an allocator of its own")
    write_problem(meter.directory, "square", 150_000, 150_000)
    write_problem(meter.directory, "uneven", 150_000, 150_000, first_column=1e6)
    write_problem(meter.directory, "tall", 400_000, 30_000, decay=1)
    write_problem(meter.directory, "wide", 30_000, 200_000, decay=1)
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("PETSC_OPTIONS")  # its search for leaks changes how memory is allocated
        yield meter


def used(meter: Meter, arguments: str) -> tuple[float, float]:
    """The planned and the measured peak above the idle program, in MiB."""
    planned, idle = meter.planned(*arguments.split())
    status, peak, printed = meter.peak("solve", *arguments.split(), "--out", "o", "--overwrite")
    assert status == 0, printed
    return planned - idle, peak - idle


@pytest.mark.parametrize(
    "arguments",
    [
        f"square.npz square_B.npy {QUICK} --alpha 1",
        f"tall.npz tall_B.npy {QUICK} --alpha 1,2,3,4 --select quasi",
        f"wide.npz wide_B.npy {QUICK} {GRID} --max-iter 6",
        f"square.npz square_b.npy {QUICK} --alpha 10 --noise-std 1 --ensemble 8",
        f"square.npz square_b.npy {QUICK} --alpha 100 --noise-std 1 --uncertainty",
        "tall.npz tall_b.npy --method partial --rank 20",
        "wide.npz wide_b.npy --method partial --rank 20",
    ],
)
def test_dry_run_tells_the_peak(meter: Meter, arguments: str) -> None:
    planned, peak = used(meter, arguments)
    assert planned > 100
    assert peak == pytest.approx(planned, rel=0.2)


@pytest.mark.parametrize(
    ("arguments", "limit"),
    [
        (f"square.npz square_B.npy {QUICK} {GRID}", 125),  # a second pass
        (f"square.npz square_b.npy {QUICK} {GRID} --noise-std 1 --ensemble 8", 170),
        (f"square.npz square_b.npy {QUICK} --alpha 100 --noise-std 1 --uncertainty", 60),
        (f"uneven.npz uneven_B.npy {QUICK} --alpha 1,2 --select reml", 160),  # a refinement
        ("tall.npz tall_b.npy --method partial --rank 20", 165),
    ],
)
def test_a_tight_limit_holds(meter: Meter, arguments: str, limit: int) -> None:
    assert 0.6 * limit < used(meter, f"{arguments} --memory {limit}M")[1] < limit + BUFFERS
