"""From a file in the page cache to a distributed matrix, beside the readers of Python's libraries.

Each format is also read at a tenth of its size, to show that time and memory are linear.
"""

from __future__ import annotations

import io
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.io
import scipy.sparse
from sklearn.datasets import dump_svmlight_file, load_svmlight_file

from common import Bench, Case, Row, relative_error, timed

Writer = Callable[[Path, int], None]  # a file of so many tenths of the full size


def random_rows(m: int, n: int, per_row: int) -> Any:
    rng = np.random.default_rng(1)
    columns = rng.integers(0, n // per_row, (m, per_row)) + np.arange(per_row) * (n // per_row)
    offsets = np.arange(m + 1) * per_row
    arrays = rng.standard_normal(m * per_row), columns.ravel().astype(np.int32), offsets.astype(np.int32)
    return scipy.sparse.csr_matrix(arrays, shape=(m, n))


def compare(
    bench: Bench, work: str, write: Writer, peer: str, read: Callable[[Path], Any], target: float
) -> Iterator[Row]:
    small, large = bench.scratch / "small", bench.scratch / "large"
    write(small, 1)
    write(large, 10)
    tenth, ours = (bench.driver("read_matrix", path, 3) for path in (small, large))
    theirs = timed(lambda: read(large))
    if theirs.seconds < 1:
        theirs = timed(lambda: read(large), 3)
    A = theirs.value
    error = relative_error(
        ours["fingerprint"], np.cos(np.arange(A.shape[0])) @ (A @ np.sin(np.arange(A.shape[1]) + 1.0))
    )
    work = f"{work}, {large.stat().st_size / 1e6:.0f} MB"
    yield Row(work, peer, ours["seconds"], theirs.seconds, target, error, tolerance=1e-10)
    yield Row(work, "10× a tenth of it", ours["seconds"], 10 * tenth["seconds"])

    memory = bench.processes * ours["bytes"] / 1e6
    if scipy.sparse.issparse(A):
        yield Row(
            work, "2.5× the CSR arrays", memory, 2.5 * (12 * A.nnz + 4 * A.shape[0]) / 1e6, 1, unit="MB"
        )
    else:
        yield Row(work, "1.3× the matrix", memory, 1.3 * A.nbytes / 1e6, 1, unit="MB")
    yield Row(work, "10× a tenth of it", memory, 10 * bench.processes * tenth["bytes"] / 1e6, unit="MB")


def matrix_market(bench: Bench, order: str) -> Iterator[Row]:
    def write(path: Path, tenths: int) -> None:
        with path.open("wb") as file:
            scipy.io.mmwrite(file, random_rows(50_000 * tenths, 100_000, 20).asformat(order).tocoo())

    work = f"Matrix Market by {'rows' if order == 'csr' else 'columns'}"
    yield from compare(
        bench, work, write, "SciPy mmread, tocsr", lambda path: scipy.io.mmread(path).tocsr(), 2
    )


def mtx_by_rows(bench: Bench) -> Iterator[Row]:
    return matrix_market(bench, "csr")


def mtx_by_columns(bench: Bench) -> Iterator[Row]:
    return matrix_market(bench, "csc")


def csv(bench: Bench) -> Iterator[Row]:
    frame = pd.DataFrame(np.random.default_rng(1).standard_normal((5_000, 50))).add_prefix("x")
    header, rows = frame.to_csv(index=False).encode().split(b"\n", 1)

    def write(path: Path, tenths: int) -> None:
        path.write_bytes(header + b"\n" + rows * 6 * tenths)

    yield from compare(
        bench, "CSV", write, "pandas read_csv", lambda path: pd.read_csv(path, dtype=float).to_numpy(), 3
    )


def svmlight(bench: Bench) -> Iterator[Row]:
    rows = io.BytesIO()
    dump_svmlight_file(random_rows(5_000, 100_000, 50), np.arange(5_000) / 8, rows, zero_based=False)

    def write(path: Path, tenths: int) -> None:
        path.write_bytes(rows.getvalue() * 4 * tenths)

    yield from compare(
        bench, "svmlight", write, "scikit-learn", lambda path: load_svmlight_file(str(path))[0], 5
    )


def npy(bench: Bench) -> Iterator[Row]:
    def write(path: Path, tenths: int) -> None:
        with path.open("wb") as file:
            np.save(file, np.random.default_rng(1).random((10_000 * tenths, 1000)))

    yield from compare(bench, ".npy", write, "a plain read (np.load)", np.load, round(1 / 1.5, 2))


CASES: list[Case] = [mtx_by_rows, mtx_by_columns, csv, svmlight, npy]
