"""Text that could be read in two ways is refused until an option settles it, and clean text is not."""

from __future__ import annotations

import io
import shlex
from pathlib import Path
from typing import Any

import numpy as np
import pytest
import scipy.linalg
import scipy.sparse
from conftest import Tikho
from readers import Batch
from test_formats import BANNER, npy

X = np.random.default_rng(3).random((12, 4))
COUNTS = np.random.default_rng(4).integers(0, 9, (12, 4))


def table(A: Any, header: str = "", fmt: str = "%.17g", delimiter: str = ",") -> str:
    text = io.StringIO()
    np.savetxt(text, A, fmt, delimiter, header=header, comments="")
    return text.getvalue()


def add_first_rows(batch: Batch) -> None:
    for A, header, delimiter, cause in [
        (X, "428.0,430.0,432.0,434.0", ",", "header of numbers"),
        (X, "125 250 500 1000", " ", "header of numbers"),
        (X, "7157\t672\t1956\t20", "\t", "header of numbers"),
        (X, "0.2,0.4,0.6,0.8", ",", "header of numbers"),
        (COUNTS, "2001;2002;2003;2004", ";", "header of numbers"),
        (X[:, :2], "450,630", ",", "header of numbers"),
        (X[:, :2], "0,1", ",", "pandas"),
        (COUNTS, "0,1,2,3", ",", "pandas"),
        (X[:, :2], "12 2", " ", "count"),
        (X[:, :1], "12", " ", "count"),
    ]:
        path = batch.write("A.csv", table(A, header, delimiter=delimiter))
        batch.refuses(path, "line 1", cause, "--header", "--no-header")
        batch.reads(path, A, header=True)
        batch.reads(path, np.r_[[np.array(header.split(delimiter), float)], A], no_header=True)
    for header in "12", "12 4", "12\nt u v w":
        path = batch.write("A.txt", table(X, header, delimiter=" "))
        batch.refuses(path, "line 1", "count", "--header")
        batch.reads(path, X, header=True)
    entries = np.c_[np.arange(12) // 3 + 1, np.arange(12) % 3 + 1, X[:, 0]]
    batch.refuses(batch.write("A.txt", table(entries, "4 3 12", delimiter=" ")), "count", "'i j value'")
    batch.reads(batch.write("A.csv", table(X, "12,,,")), X, header=True)
    batch.reads(batch.write("A.csv", table(X, "t,u,v,w")), X, header=True)
    for header, cause in ("# y\n12", "count"), ("dose,428,430,432", "'dose'"):
        A = X[:, : header.count(",") + 1]
        batch.refuses(path := batch.write("A.csv", table(A, header)), cause, "--header")
        batch.reads(path, A, header=True)
    path, column = (
        batch.write("A.svm", "# made by hand\n5\n" + "7 1:2\n" * 5),
        scipy.sparse.csr_matrix([[2]] * 5),
    )
    batch.refuses(path, "line 2", "count", "--header", dataset=True)
    batch.reads(path, column, [7] * 5, dataset=True, header=True)
    batch.reads(path, scipy.sparse.vstack([[0], column]), [5] + [7] * 5, dataset=True, no_header=True)
    for k in range(3):
        batch.write(f"b{k}.txt", table(X[: 8 + k, k], str(8 + k)))
    batch.refuses(shards := batch.path("b*.txt"), "count")
    batch.reads(shards, np.concatenate([X[: 8 + k, k] for k in range(3)]), header=True)

    rows = "".join(f"s{k},{line}" for k, line in enumerate(table(X).splitlines(keepends=True)))
    path = batch.write("t.csv", "sample,428,430,432,434\n" + rows)
    batch.refuses(path, "header of numbers", target="5", drop="1")
    tells = {"features": ["428", "430", "432"]}
    batch.reads(path, X[:, :3], X[:, 3], tells, target="434", drop="sample", header=True)


def add_clean_rows(batch: Batch) -> None:
    t = np.linspace(0, 1, 9)
    for A in [
        X,
        COUNTS,
        np.arange(24).reshape(6, 4),
        np.c_[np.arange(9), np.ones(9)],
        np.c_[t, np.exp(t)],
        np.vander(t + 2, 5, increasing=True),
        np.exp(-np.outer(t, [1, 2, 3, 4])),
        scipy.linalg.hilbert(7),
        scipy.linalg.toeplitz(np.arange(6)),
        scipy.linalg.circulant(np.arange(1, 7)[::-1]),
        np.r_[[[1e9, 1e9, 1e9, 1e9]], X],
        np.sort(X) * 0.01 ** np.arange(12)[:, None],
        np.arange(12, -1, -1),
        np.r_[0, X[:, 0]],
        np.array([[1, 1, 4], [2, 0, 1], [0, 3, 3], [1, 2, 0], [5, 1, 1]]),
        np.array([3, 1.5, 2.5, 4.25]),
    ]:
        for delimiter in ",", " ":
            batch.reads(batch.write("A.txt", table(A, delimiter=delimiter)), A)


def add_marks(batch: Batch) -> None:
    values = np.array([[1234, 567], [890, 2500], [-12000, 3]])
    for delimiter in ";", "\t", " ":
        for mark, own, other in (".", "point", "comma"), (",", "comma", "point"):
            text = "".join(f"{u:,}@{v:,}\n" for u, v in values.tolist()).replace(",", mark)
            path = batch.write("t.csv", f"u@v\n{text}".replace("@", delimiter))
            batch.refuses(path, "line 2", "thousands", f"if so give --decimal {other}", f"--decimal {own}")
            batch.reads(path, np.where(abs(values) < 1000, values, values / 1000), decimal=mark)
            batch.reads(path, values, decimal=".,".replace(mark, ""))
    batch.refuses(batch.write("t.csv", "u;v\n1.234;2.345\n"), "thousands")
    late = "u\tv\n" + "500\t7\n" * 30000 + "1.200\t7\n"
    batch.refuses(batch.write("t.csv", late), "line 30002", "thousands")
    batch.reads(batch.write("t.csv", late + "0.5\t7\n"), [[500, 7]] * 30000 + [[1.2, 7], [0.5, 7]])
    for text, mark in [
        ("u;v\n1.234.567,5;-2\n", ","),
        ("u;v\n1 234 567,5;-2,0\n", ","),
        ("u;v\n1\u00a0234\u00a0567,5;-2\n", ","),
        ('u,v\n"1234567,5",-2\n', ","),
        ('u,v\n"1,234,567.5",-2\n', "."),
        ("u;v\n1'234'567.5;-2\n", "."),
    ]:
        batch.refuses(path := batch.write("t.csv", text), "--decimal")
        batch.reads(path, [[1234567.5, -2]], decimal=mark)
    batch.reads(batch.write("b.csv", "b\n1,5\n2,25\n"), [1.5, 2.25], decimal=",")
    for number in "1.5", "0.123", "1234.567", "1.2345", "1.234.5":
        batch.refuses(batch.write("t.csv", f"u;v\n1;2\n{number};2\n"), "line 3", number, decimal=",")
    for delimiter in ",", " ", "\t":
        A = np.c_[np.arange(1001, 1013) / 1000, np.arange(100, 112)]
        batch.reads(batch.write("t.txt", table(A, fmt=f"%.3f{delimiter}%d")), A)
    batch.reads(batch.write("t.csv", "u;v\n1.234;567\n0.125;2.500\n"), [[1.234, 567], [0.125, 2.5]])
    batch.reads(batch.write("t.csv", "u;v\n1,234;2,345\n"), [[1.234, 2.345]])


def add_missing_codes(batch: Batch) -> None:
    path = batch.write("t.csv", "u,kind,y\nn.a.,a,1\n2,a,-999.0\n3,-999,4\n5,b,6\n-9990,a,7\n")
    fit: dict[str, Any] = {"target": "y", "categorical": "kind", "missing": "-999, n.a."}
    batch.reads(path, [[5, 1], [-9990, 0]], [6, 7], {"kept": [3, 4]}, **fit, drop_missing=True)
    batch.refuses(path, "line 2", "missing (n.a.)", **fit)
    batch.refuses(batch.write("t.csv", "u;v\n1,5;2\n-99,9;3\n"), "line 3", "missing", missing="-99.9")
    for kind in "f8", "f4":
        path = batch.write("b.npy", npy(np.array([1, -99.9], kind)))
        batch.refuses(path, "row 2", "--missing -99.9", missing="-99.9")
        batch.reads(path, np.array([1, -99.9], kind), missing="-99")
    scipy.sparse.save_npz(batch.path("A.npz"), scipy.sparse.csc_matrix([[1, 0], [0, -999]]))
    batch.refuses(batch.path("A.npz"), "row 2, column 2", "missing", missing="-999")
    batch.refuses(batch.write("A", BANNER + "array real general\n2 1\n1\n-999\n"), "line 4", missing="-999")
    for text in "1 1:2\n2 1:-999\n", "1 1:2\n-999 1:3\n":
        batch.refuses(batch.write("A.svm", text), "line 2", "missing", missing="-999", dataset=True)


def add_true_nonzeros(batch: Batch) -> None:
    entries = "3 3 5\n1 1 2\n2 1 4\n3 3 0\n3 2 1\n3 2 -1\n"
    for contents, count in [
        (npy(np.eye(40)), "40"),
        (b"u,v\n0,1\n0.0,-0\n", "1"),
        (b"1 1:0 2:3\n", "1"),
        (f"{BANNER}coordinate real general\n{entries}".encode(), "2"),
        (f"{BANNER}coordinate real symmetric\n{entries}".encode(), "3"),
        (f"{BANNER}coordinate real general\n1900000000 2 1\n1 1 1\n".encode(), "not counted"),
        (b"u,v\na,1\nb,2\n", "not counted"),
    ]:
        line = f"nonzeros   {count}" + ("\n" if count.isdigit() else ":")
        batch.add(batch.write("A", contents), lambda got, line=line: line in got["notes"], describe=True)  # type: ignore[misc]


def test_one_file(tmp_path: Path) -> None:
    batch = Batch(tmp_path)
    for add in add_first_rows, add_clean_rows, add_marks, add_missing_codes, add_true_nonzeros:
        add(batch)
    batch.verify(1, 3)


@pytest.mark.parametrize(
    ("A", "headers", "cause"),
    [
        (X, ("428.0,430.0,432.0,434.0", "0"), "header of numbers"),
        (COUNTS[:, :3], ("0,1,2", "0"), "pandas"),
        (COUNTS[:, :2] * 5, ("12,2", "12"), "count"),
        (X, ("", "12"), "count"),
        (COUNTS, ("5,1,7,2", ""), "header"),
    ],
)
def test_the_advice_for_a_pair_settles_it(tikho: Tikho, A: Any, headers: tuple[str, str], cause: str) -> None:
    x = np.arange(1, A.shape[1] + 1)
    (tikho.directory / "A.csv").write_text(table(A, headers[0]))
    (tikho.directory / "b.csv").write_text(table(A @ x, headers[1]))
    advice = " ".join(
        f"--header {name}" for name, row in zip(("A.csv", "b.csv"), headers, strict=True) if row
    )
    for arguments in (), ("--dry-run",):
        message = tikho.refused("solve", "A.csv", "b.csv", *arguments, processes=2)
        assert cause in message and advice in message
    run = tikho.solve("A.csv", "b.csv", "--alpha", 0, *shlex.split(advice))
    np.testing.assert_allclose(run.x, x, rtol=1e-12)


def test_a_binary_file_vouches_for_the_first_row_of_text(tikho: Tikho) -> None:
    A = np.r_[[[428, 430, 432, 434]], X]
    (tikho.directory / "A.csv").write_text(table(A))
    run = tikho.solve("A.csv", *tikho.save(b=A @ [1, 2, 3, 4]), "--alpha", 0)
    np.testing.assert_allclose(run.x, [1, 2, 3, 4], rtol=1e-10)


def test_triplets_are_called_so(tikho: Tikho) -> None:
    entries = "1 1 0.5\n1 2 2\n2 2 1.5\n3 1 4\n3 2 0.25\n"
    A, b = tikho.save(A=X[:3, :2], b=X[:3, 2])
    for sizes in "", "3 2\n", "3 2 5\n":
        (tikho.directory / "S.txt").write_text(sizes + entries)
        for arguments in ("S.txt", b), ("S.txt",), (A, b, "--penalty", "S.txt"):
            message = tikho.refused("solve", *arguments)
            assert "'i j value'" in message and "%%MatrixMarket matrix coordinate" in message


@pytest.mark.parametrize("target", [1, 4])
def test_predict_on_a_table_without_a_header(tikho: Tikho, target: int) -> None:
    features = np.c_[X[:, :2], np.arange(12) % 3]
    y = 1 + 2 * X[:, 0] + np.array([0, 5, -3])[np.arange(12) % 3]
    (tikho.directory / "t.txt").write_text(table(np.insert(features, target - 1, y, axis=1)))
    (tikho.directory / "new.txt").write_text(table(features))
    columns = ["--drop", 2 + (target == 1), "--categorical", 3 + (target == 1)]
    run = tikho.solve("t.txt", "--target", target, *columns, "--alpha", 0)
    for name in "t.txt", "new.txt":
        done = tikho("predict", run.folder, name, "--out", "p.npy", "--overwrite", processes=2)
        np.testing.assert_allclose(np.load(tikho.directory / "p.npy"), y, rtol=1e-12)
        assert ("R2 1," in done.stdout) == (name == "t.txt")


def test_missing_codes_serve_the_data_and_then_predict(tikho: Tikho) -> None:
    (tikho.directory / "t.csv").write_text("u,y\n1,3\n-1,50\n2,5\n4,9\n")
    files = ["--prior", *tikho.save(prior=[-1.0])]
    run = tikho.solve("t.csv", "--target", "y", "--missing", -1, "--drop-missing", "--alpha", 0, *files)
    np.testing.assert_allclose(run.x, [2], rtol=1e-12)
    assert "line 3" in tikho.refused("predict", run.folder, "t.csv", "--out", "p.npy")
    tikho("predict", run.folder, "t.csv", "--out", "p.npy", "--drop-missing")
    np.testing.assert_allclose(np.load(tikho.directory / "p.npy"), [3, np.nan, 5, 9], rtol=1e-12)
    assert "--missing -1" in tikho.refused("solve", *tikho.save(A=X[:2], b=[2, -1]), "--missing", -1)
