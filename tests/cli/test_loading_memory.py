"""Loading and writing stay within --memory, and --dry-run tells their peak."""

from __future__ import annotations

import gzip
import re
import resource
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import h5py
import numpy as np
import pytest
import scipy.io
import scipy.sparse
from conftest import TIMEOUT, Tikho

MIB = 2**20
BUFFERS = 6  # MiB: fixed buffers and the pages of code that a run touches, which no budget counts
ROWS, COLUMNS = 12000, 400  # 37 MiB as a dense matrix
QUICK = ("--alpha", 1e6, "--method", "lsqr", "--tol", 0.01)

# A child's peak starts from its parent's size, so a small parent stands between it and pytest.
MEASURE = """
import resource, subprocess, sys
status = subprocess.call(sys.argv[1:])
print(status, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)
"""


class Meter(Tikho):
    def peak(self, *arguments: object, processes: int = 1) -> tuple[int, float, str]:
        """The status, the largest resident size of any process in MiB, and what was printed."""
        command = [sys.executable, "-S", "-c", MEASURE, *self.command(*arguments, processes=processes)]
        done = subprocess.run(
            command, cwd=self.directory, capture_output=True, text=True, timeout=TIMEOUT, check=True
        )
        status, peak = done.stdout.split()[-2:]
        if "built without" in done.stderr:
            pytest.skip(done.stderr)
        return int(status), float(peak), done.stdout + done.stderr

    def planned(self, *arguments: object, processes: int = 1) -> tuple[float, float]:
        """The dry run's peak and its idle program, in MiB."""
        shown = self("solve", *arguments, "--dry-run", processes=processes).stdout
        peak, idle = re.findall(r"memory +(\d+) MiB for each process, of which (\d+)", shown)[0]
        return float(peak), float(idle)


def write_files(folder: Path) -> None:
    random = np.random.default_rng(0)
    A = np.tile(random.integers(1, 10, (ROWS // 12, COLUMNS)), (12, 1)).astype(float)
    np.save(folder / "b.npy", random.normal(size=ROWS))
    np.save(folder / "A.npy", A)
    np.save(folder / "fortran.npy", np.asfortranarray(A))
    np.savez(folder / "A.npz", A=A)
    scipy.io.savemat(folder / "A.mat", {"A": A})
    with h5py.File(folder / "A.h5", "w") as file:
        file.create_dataset("A", data=A, compression="gzip", compression_opts=1, chunks=(1000, COLUMNS))
    sparse = scipy.sparse.csr_matrix(A)
    scipy.sparse.save_npz(folder / "csr.npz", sparse, compressed=False)
    scipy.sparse.save_npz(folder / "csc.npz", sparse.tocsc(), compressed=False)

    rows = A[: ROWS // 12].astype(int).tolist()
    names = ",".join(f"c{j}" for j in range(COLUMNS)) + "\n"
    lines = "".join(",".join(map(str, row)) + "\n" for row in rows)
    (folder / "A.csv").write_text(names + 12 * lines)
    (folder / "A.csv.gz").write_bytes(gzip.compress((names + 12 * lines).encode(), 1))
    for k in range(3):
        np.save(folder / f"part{k}.npy", A[: ROWS // 3])
        (folder / f"part{k}.csv").write_text(names + 4 * lines)
    pairs = "".join(f"{row[0]} " + " ".join(f"{j}:{v}" for j, v in enumerate(row)) + "\n" for row in rows)
    (folder / "A.svm").write_text(12 * pairs)
    entries = "".join(f"{i + 1} {i % COLUMNS + 1} 1\n" for i in range(ROWS))
    banner = f"%%MatrixMarket matrix coordinate real general\n{ROWS} {COLUMNS} {200 * ROWS}\n"
    (folder / "A.mtx").write_text(banner + 200 * entries)
    (folder / "line.csv").write_text("1," * 20_000_000 + "1\n")
    (folder / "names.csv").write_text("who,y\n" + 2 * "".join(f"n{i},{i % 5}\n" for i in range(200_000)))

    np.save(folder / "few.npy", A[:500])
    np.save(folder / "few_b.npy", A[:500, 0])
    np.save(folder / "wide.npy", random.normal(size=(4, 100_000)))
    np.save(folder / "wide_b.npy", random.normal(size=4))


@pytest.fixture(scope="module")
def meter(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Meter]:
    meter = Meter(tmp_path_factory.mktemp("memory"))
    write_files(meter.directory)
    if b"libasan" in Path(meter.command()[0]).read_bytes():
        pytest.skip("the address sanitizer has an allocator of its own")
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("PETSC_OPTIONS")  # its search for leaks changes how memory is allocated
        meter("solve", "few.npy", "few_b.npy", *QUICK, "--out", "fitted")
        yield meter


@pytest.fixture(scope="module")
def idle(meter: Meter) -> float:
    return meter.planned("few.npy", "few_b.npy")[1]


INPUTS = [
    *(f"{A} b.npy" for A in ("A.npz", "A.mat", "A.h5", "csr.npz", "csc.npz", "A.mtx", "A.csv", "A.csv.gz")),
    "A.svm",
    "A.csv --target c0",
    "part*.csv --target c0",
    "names.csv --target y --categorical who",
    "few.npy few_b.npy --holdout A.npy b.npy",
    "few.npy few_b.npy --holdout part*.npy b.npy",
    "few.npy few_b.npy --holdout fortran.npy b.npy",
]


@pytest.mark.parametrize("inputs", INPUTS)
def test_dry_run_tells_the_peak_and_the_run_keeps_to_it(meter: Meter, inputs: str) -> None:
    planned, idle = meter.planned(*inputs.split(), *QUICK)
    limit = ("--memory", f"{planned - idle + 2}M")
    status, peak, printed = meter.peak("solve", *inputs.split(), *QUICK, *limit, "--out", "o", "--overwrite")
    assert status == 0 and "streamed" not in printed, printed
    assert 0.85 * planned < peak < planned + 2 + BUFFERS


@pytest.mark.parametrize(
    "command",
    [
        *(f"solve {inputs}" for inputs in INPUTS if not inputs.startswith("A.npz")),  # which can be streamed
        "solve few.npy few_b.npy --penalty A.csv",
        "solve few.npy few_b.npy --penalty csc.npz",
        "solve few.npy few_b.npy --weights line.csv",
        "solve few.npy few_b.npy --holdout A.csv.gz b.npy",
        "predict fitted A.csv --out p.npy",
        "predict fitted A.svm --out p.npy",
        "predict fitted csr.npz --out p.npy",
        "info line.csv",
    ],
)
def test_what_does_not_fit_is_refused_within_the_limit(meter: Meter, idle: float, command: str) -> None:
    status, peak, printed = meter.peak(*command.split(), "--memory", "24M")
    assert status == 2 and re.search(r"needs about \d+ MiB of memory", printed), printed
    assert peak < idle + 24 + BUFFERS


@pytest.mark.parametrize("name", ["A.mat", "A.csv", "csc.npz"])
def test_info_leaves_out_what_it_has_no_memory_for(meter: Meter, idle: float, name: str) -> None:
    status, peak, printed = meter.peak("info", name, "--memory", "24M")
    assert status == 0 and "raise --memory" in printed, printed
    assert peak < idle + 24 + BUFFERS


def test_the_processes_that_a_refusal_suggests_can_load_the_table(meter: Meter) -> None:
    command = ("solve", "A.csv", "--target", "c0", *QUICK, "--memory", "16M", "--out", "o", "--overwrite")
    assert "use 3 processes or more" in meter.refused(*command, processes=2)
    status, peak, printed = meter.peak(*command, processes=3)
    assert status == 0, printed
    assert peak < meter.planned("few.npy", "few_b.npy", processes=3)[1] + 16 + BUFFERS


def test_saved_triplets_count_as_an_input(meter: Meter) -> None:
    problem = ("wide.npy", "wide_b.npy", "--alpha", 1)
    meter.solve(*problem, "--save-svd", "svd")
    fewer = meter.planned(*problem, "--use-svd", "svd")[0]
    np.save(meter.directory / "svd" / "V.npy", np.zeros((100_000, 44)))
    assert meter.planned(*problem, "--use-svd", "svd")[0] - fewer == pytest.approx(8 * 4e6 / MIB, abs=2)


def test_a_path_is_written_in_batches_that_fit(meter: Meter, idle: float) -> None:
    problem = ("wide.npy", "wide_b.npy", "--alpha", "1:10:40", "--method", "svd", "--save-path")
    roomy, tight = meter.solve(*problem), meter.solve(*problem, "--memory", "48M")
    assert roomy.summary["peak_memory_mb"] == pytest.approx(meter.planned(*problem)[0], rel=0.15)
    assert roomy.summary["peak_memory_mb"] > idle + 2 * 48
    assert tight.summary["peak_memory_mb"] < idle + 48 + BUFFERS
    np.testing.assert_allclose(tight.array("path"), roomy.array("path"), atol=1e-15)


@pytest.mark.parametrize("processes", [1, 2])
def test_a_huge_index_is_refused_under_a_limit_on_address_space(meter: Meter, processes: int) -> None:
    def limit() -> None:
        resource.setrlimit(resource.RLIMIT_AS, (2000 * MIB, 2000 * MIB))

    (meter.directory / "huge.svm").write_text("1 1:1 200000000:2\n2 2:1\n3 5:1\n")
    refusal = meter.refused("solve", "huge.svm", processes=processes, preexec_fn=limit)
    assert "huge.svm is 3 x 200000000" in refusal and "memory" in refusal
    shown = meter("solve", "few.npy", "few_b.npy", "--dry-run", processes=processes, preexec_fn=limit).stdout
    assert int(re.findall(r"(\d+) MiB is allowed", shown)[0]) < 1950  # the libraries are mapped already
