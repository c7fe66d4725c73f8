"""What keeps files safe on a cluster's file systems, as the system calls show it."""

from __future__ import annotations

import fcntl
import os
import re
import resource
import shutil
import subprocess
from collections import defaultdict
from pathlib import Path

import h5py
import numpy as np
import pytest
from conftest import TIMEOUT, Run, Tikho
from numpy.testing import assert_allclose

PAGE = 1 << 16
WRITES = "write,writev,pwrite64,pwritev,pwritev2"


def traced(tikho: Tikho, options: list[str], *arguments: object, processes: int = 1) -> list[str]:
    """Runs each process under strace, and gives the calls of each."""
    if not shutil.which("strace") or subprocess.run(["strace", "-o", os.devnull, "true"]).returncode:
        pytest.skip("strace is missing, or may not trace")
    command = tikho.command(*arguments, processes=processes)
    place = len(command) - len(arguments) - 1
    command[place:place] = ["strace", "-ff", "-y", "-s", "0", "-o", "calls", *options]
    done = subprocess.run(
        command, cwd=tikho.directory, stdin=subprocess.DEVNULL, capture_output=True, timeout=TIMEOUT
    )
    assert done.returncode == 0, done.stderr
    return [path.read_text() for path in tikho.directory.glob("calls.*")]


def require_hdf5(tikho: Tikho) -> None:
    if "built without" in tikho.finish("solve", "A.npy", "b.npy", "--format", "hdf5", "--dry-run").stderr:
        pytest.skip("built without HDF5")


@pytest.mark.parametrize("extra", ["csv", "mtx", "hdf5"])
def test_each_page_has_one_writer_and_no_draft_name_comes_twice(tikho: Tikho, extra: str) -> None:
    normal = np.random.default_rng(1).normal
    A, B = normal(size=(20, 7001)), normal(size=(20, 9))
    files = tikho.save(A=A, b=B)
    if extra == "hdf5":
        require_hdf5(tikho)
    options = ["--alpha", "1,2", "--method", "svd", "--save-path", "--checkpoint-every", 0, "--format", extra]
    watched = ["-e", f"trace=openat,{WRITES}"]
    traces = traced(tikho, watched, "solve", *files, *options, "--out", "run", processes=3)

    pages: dict[str, dict[int, set[int]]] = defaultdict(lambda: defaultdict(set))
    created = []
    for process, calls in enumerate(traces):
        created += re.findall(r"O_CREAT\|O_EXCL.*<(.*/run/.*)>", calls)
        for call, path, rest in re.findall(r"^(\w*write\w*)\(\d+<(.*?/run/.*?)>(.*)", calls, re.MULTILINE):
            place = re.search(r"(\d+)\) += (\d+)$", rest)
            assert place and (call == "pwrite64" or ".draft-" not in path)
            first, size = (int(place[1]), int(place[2])) if call == "pwrite64" else (0, 1)
            for page in range(first // PAGE, (first + size - 1) // PAGE + 1):
                pages[path][page].add(process)

    assert all(len(writers) == 1 for file in pages.values() for writers in file.values())
    shared = [path for path, file in pages.items() if len(set().union(*file.values())) > 1]
    names = [Path(path).name.split(".draft-")[0] for path in shared]
    assert set(names) == {"checkpoint.tikho", "x.npy", "path.npy", f"x.{extra.replace('hdf5', 'h5')}"}
    assert names.count("checkpoint.tikho") > 1 and all(created.count(path) == 1 for path in shared)
    path = Run(tikho.directory / "run").array("path")
    assert_allclose(path[::2].T, A.T @ np.linalg.solve(A @ A.T + np.eye(20), B), atol=1e-12)


@pytest.mark.parametrize("error", ["ENOLCK", "524"])
def test_hdf5_needs_no_locks(tikho: Tikho, error: str) -> None:
    normal = np.random.default_rng(2).normal
    A, b = normal(size=(30, 4)), normal(size=30)
    tikho.save(A=A, b=b)
    require_hdf5(tikho)
    with h5py.File(tikho.directory / "source.h5", "w") as file:
        file["A"] = A
    with h5py.File(tikho.directory / "A.h5", "w") as file:
        layout = h5py.VirtualLayout(A.shape, float)
        layout[:] = h5py.VirtualSource("source.h5", "A", A.shape)
        file.create_virtual_dataset("A", layout)
    broken = ["-e", "trace=flock", "-e", f"inject=flock:error={error}"]
    options = ["--alpha", 0, "--format", "hdf5", "--out", "run"]
    traces = traced(tikho, broken, "solve", "A.h5", "b.npy", *options, processes=2)
    assert any("A.h5" in calls and "INJECTED" in calls for calls in traces)
    with h5py.File(tikho.directory / "run/x.h5") as file:
        assert_allclose(file["x"], np.linalg.lstsq(A, b, rcond=None)[0], atol=1e-12)


def test_hdf5_file_that_a_writer_holds_is_not_called_damaged(tikho: Tikho) -> None:
    tikho.save(A=np.eye(3), b=np.ones(3))
    require_hdf5(tikho)
    with h5py.File(tikho.directory / "A.h5", "w") as file:
        file["A"] = np.eye(3)
    with (tikho.directory / "A.h5").open("r+b") as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        locking = {**os.environ, "HDF5_USE_FILE_LOCKING": "TRUE"}
        assert "open for writing" in tikho.refused("info", "A.h5", env=locking)


def test_results_survive_an_extra_format_that_cannot_be_written(tikho: Tikho) -> None:
    normal = np.random.default_rng(3).normal
    A, B = normal(size=(5, 6000)), normal(size=(5, 100))
    run = Run(tikho.directory / "run")

    def limit_files() -> None:
        resource.setrlimit(resource.RLIMIT_FSIZE, (8 << 20, 8 << 20))

    command = ["solve", *tikho.save(A=A, b=B), "--alpha", 0, "--format", "csv", "--out", run.folder]
    done = tikho(*command, preexec_fn=limit_files)
    assert "format_unwritten" in run.warnings and "x.csv: File too large" in done.stdout + done.stderr
    assert set(os.listdir(run.folder)) == {"summary.json", *run.summary["files"]} - {"x.csv"}
    assert_allclose(run.x, np.linalg.pinv(A) @ B, atol=1e-12)


def test_petsc_matrix_with_more_entries_than_its_count_can_say(tikho: Tikho) -> None:
    """Only the header and the lengths of the rows are on disk."""
    m, n = 3000, 1_000_000
    with (tikho.directory / "A.petsc").open("wb") as file:
        file.write(np.r_[1211216, m, n, 2**31 - 1, np.full(m, n)].astype(">i4").tobytes())
        file.truncate(4 * (4 + m) + 12 * m * n)
    tikho.save(b=np.ones(m))
    plan = ["solve", "A.petsc", "b.npy", "--dry-run", "--processes", 512, "--memory", "4G"]
    assert f"{m * n} nonzeros" in tikho(*plan).stdout
    os.truncate(tikho.directory / "A.petsc", 4 * (4 + m) + 12 * (2**31 - 1))
    assert "truncated" in tikho.refused(*plan)
