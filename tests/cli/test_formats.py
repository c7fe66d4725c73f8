"""Seeded matrices, saved by other software, come back bit for bit; broken files are refused."""

from __future__ import annotations

import gzip
import io
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pytest
import scipy.io
import scipy.sparse
from readers import Batch, same
from sklearn.datasets import dump_svmlight_file, load_svmlight_file

SHAPES = [(1, 1), (1, 7), (2, 3), (9, 1), (37, 11)]
BANNER = "%%MatrixMarket matrix "


def dense(shape: tuple[int, ...], seed: int = 0) -> Any:
    rng = np.random.default_rng([seed, *shape])
    return rng.standard_normal(shape) * 10.0 ** rng.integers(-300, 300, shape)


def sparse(shape: tuple[int, int], seed: int = 0) -> Any:
    keep = np.random.default_rng(seed).random(shape) < 0.3
    keep[-1, -1] = True
    return scipy.sparse.csr_matrix(dense(shape, seed) * keep)


def mtx(A: Any, symmetry: str = "general") -> bytes:
    text = io.BytesIO()
    scipy.io.mmwrite(text, A, precision=17, symmetry=symmetry)
    return text.getvalue()


def npy(A: Any, version: tuple[int, int] = (1, 0)) -> bytes:
    data = io.BytesIO()
    np.lib.format.write_array(data, A, version)
    return data.getvalue()


def npz(**arrays: Any) -> bytes:
    data = io.BytesIO()
    np.savez(data, **arrays)
    return data.getvalue()


def petsc(A: Any, integer: str = ">i4", scalar: str = ">f8") -> bytes:
    if scipy.sparse.issparse(A):
        head, values = np.r_[1211216, A.shape, A.nnz, np.diff(A.indptr), A.indices], A.data
    else:
        head, values = np.r_[1211216, A.shape, -1] if A.ndim == 2 else np.r_[1211214, len(A)], A
    return bytes(head.astype(integer).tobytes() + values.astype(scalar).tobytes())


def add_text(batch: Batch) -> None:
    for shape in [*SHAPES, (700, 60)]:  # the last has several chunks and batches
        for A in dense(shape), sparse(shape), sparse(shape).tocsc():
            text = mtx(A)
            batch.reads(batch.write("A.mtx", text), A)
            batch.reads(batch.write("A.mtx.gz", gzip.compress(text, 1)), A)
        for line_end in "\r\n", "\r":
            np.savetxt(batch.path("A.txt"), dense(shape), newline=line_end)
            batch.reads(batch.path("A.txt"), dense(shape))
        for zero_based in True, False:
            path = batch.path("A.svm")
            dump_svmlight_file(sparse(shape), np.arange(shape[0]) / 4, str(path), zero_based=zero_based)
            if zero_based or shape[1] > 1:
                batch.reads(path, *load_svmlight_file(str(path)), dataset=True)
    for sign, symmetry in (1, "symmetric"), (-1, "skew-symmetric"):
        for square in dense((2, 2)), dense((13, 13)), sparse((13, 13)):
            batch.reads(
                batch.write("S.mtx", mtx(square + sign * square.T, symmetry)), square + sign * square.T
            )
    repeats = BANNER + "coordinate real general\n2 2 4\n1 1 1.5D+02\n% note\n2 2 +.5\n2 1 0.25-100\n1 1 1d0"
    batch.reads(batch.write("repeats.mtx", repeats), scipy.sparse.csr_matrix([[151, 0], [0.25e-100, 0.5]]))
    row = dense((1, 30000))
    batch.reads(batch.write("row.txt", " ".join(map(str, row[0].tolist()))), row)


def add_numpy(batch: Batch) -> None:
    values = np.arange(-20, 40).reshape(5, 3, 4) / 2
    for kind in "efdgbhiqBHIQ?":
        for order, arrange in ("<", np.ascontiguousarray), (">", np.asfortranarray):
            A = arrange((abs(values) if kind.isupper() else values).astype(order + kind))
            batch.reads(batch.write("A.npy", npy(A)), A, tells={"shape": [3, 4, 0]})
    for shape in [*SHAPES, (5,), (3, 2, 5, 4), (3000, 70)]:
        for A in dense(shape), np.asfortranarray(dense(shape)):
            batch.reads(batch.write("A.npy", npy(A, (2, 0))), A)
            batch.reads(batch.write("A.npy", npy(A, (3, 0))), A, tells={"streamed": True}, stream=True)
            for save in np.savez, np.savez_compressed:
                save(batch.path("A.npz"), first=A, second=[1.0])
                batch.reads(f"{batch.path('A.npz')}:first", A)
    for size in [*SHAPES, (300, 90)]:
        for kind in "csr", "csc", "coo", "bsr", "dia":
            A = scipy.sparse.tril(scipy.sparse.triu(sparse(size), -40), 40)
            blocks = (3, 2) if size == (300, 90) else (1, 1)
            stored = A.tobsr(blocks) if kind == "bsr" else A.asformat(kind)
            scipy.sparse.save_npz(batch.path("A.npz"), stored, compressed=size[0] != 37)
            batch.reads(batch.path("A.npz"), A)
    coords = npz(format="coo", shape=[2, 3], data=[4, 5, 6], coords=[[1, 0, 1], [2, 0, 2]])
    batch.reads(batch.write("coords.npz", coords), scipy.sparse.csr_matrix([[5, 0, 0], [0, 0, 10]]))
    both = batch.write("both.npz", npz(G=dense((4, 3)), d=dense((4,)), note="text", scale=2))
    batch.reads(both, dense((4, 3)))
    batch.reads(both, dense((4,)), vectors=True)
    batch.add(both, lambda got: "4 x 3, float64" in got["notes"] and "text" in got["notes"], describe=True)
    batch.refuses(f"{both}:b", "no variable 'b'")


def add_containers(batch: Batch) -> None:
    hdf5, matio = batch.has_hdf5(), batch.has_matio()
    for m, n in SHAPES:
        for A in dense((m, n)), sparse((m, n)), dense((m,)):
            batch.reads(batch.write("A", petsc(A)), A)
            batch.reads(batch.write("A", petsc(A, ">i8")), A)
            if matio:
                scipy.io.savemat(batch.path("A.mat"), {"s": {"A": A}}, do_compression=True, oned_as="column")
                batch.reads(f"{batch.path('A.mat')}:s.A", A)
    for shape in [*SHAPES, (5,), (6, 2, 3)] if hdf5 else []:
        path = batch.path("A.h5")
        with h5py.File(path, "w") as file:
            file["run/A"] = dense(shape).astype(">f8")
            file["flags"] = dense(shape) > 0
            file.create_dataset("packed", data=dense(shape), compression="gzip")
        batch.reads(f"{path}:/run/A", dense(shape), tells={"streamed": True}, stream=True)
        batch.reads(f"{path}:packed", dense(shape))
        batch.reads(f"{path}:flags", dense(shape) > 0)
        batch.refuses(batch.write("cut.h5", path.read_bytes()[:-9]), "truncated")
    if matio:
        scipy.io.savemat(batch.path("A.mat"), {"A": dense((9, 9))})
        batch.refuses(batch.write("cut.mat", batch.path("A.mat").read_bytes()[:-9]), "truncated")


def add_shards(batch: Batch) -> None:
    for cuts in [0, 5, 23], [0, 1, 2, 2, 3, 4, 5, 6, 7, 8, 9, 20, 23]:
        for A, extension, encode in (dense((23, 4)), "npy", npy), (sparse((23, 4)), "bin", petsc):
            for k in range(1, len(cuts)):
                batch.write(f"A_{k}.{extension}", encode(A[cuts[k - 1] : cuts[k]]))
            pattern = batch.path(f"A_*.{extension}")
            batch.reads(pattern, A)
            batch.reads(pattern, A, tells={"streamed": extension == "npy"}, stream=True)
    for k, text in enumerate(["1 1:2\n", "2 3:4\n3 1:5\n", "4 0:6\n"]):
        batch.write(f"part{k}", text)
    A = scipy.sparse.csr_matrix([[0, 2, 0, 0], [0, 0, 0, 4], [0, 5, 0, 0], [6, 0, 0, 0]])
    batch.reads(batch.path("part*"), A, [1, 2, 3, 4], dataset=True)
    for k, width in enumerate([3, 3, 4]):
        batch.write(f"A{k}.npy", npy(dense((2, width))))
    batch.refuses(batch.path("A*.npy"), "A2.npy", "4 columns")
    batch.refuses(batch.path("none*.npy"), "no file matches")


def add_broken(batch: Batch) -> None:
    A = dense((40, 3))
    text = mtx(sparse((700, 60)))
    csr = {"format": "csr", "shape": [2, 2], "data": [1.0, 2.0], "indices": [0, 1], "indptr": [0, 1, 2]}
    flipped = bytearray(npz(A=A))
    flipped[500] ^= 1
    for contents, *words in [
        (b"", "empty"),
        (bytes(range(200)), "no format"),
        (npy(A)[:-1], "truncated"),
        (npy(A)[:40], "truncated"),
        (npy(A).replace(b"(40, 3), }" + b" " * 9, b"(40000000000, 3), }"), "promises"),
        (npy(A).replace(b"(40, 3), }" + b" " * 19, b"(40000000000, 30000000000), }"), "limit"),
        (npy(np.where(A[39, 1] == A, np.nan, A)), "row 40, column 2", "NaN"),
        (npy(np.asfortranarray(np.where(A[20, 2] == A, -np.inf, A))), "row 21, column 3", "Inf"),
        (npy(np.array([{}])), "objects"),
        (npy(np.zeros(2, "f8,i4")), "records"),
        (npy(np.zeros((0, 3))), "empty"),
        (npz(A=A)[:-30], "truncated"),
        (bytes(flipped), "damaged"),
        (npz(**{**csr, "indices": [0, 2]}), "indices", "element 2"),
        (npz(**{**csr, "indptr": [0, 2, 1]}), "offsets"),
        (npz(**{**csr, "indptr": [0, 2]}), "do not make"),
        (npz(**{**csr, "data": [1, np.nan]}), "row 2, column 2"),
        (petsc(sparse((9, 9)))[:-8], "truncated"),
        (text[: text.rindex(b"\n", 0, -1)], "promises", "truncated"),
        (gzip.compress(text, 1)[:-99], "truncated"),
        (text + b"1 1 nan\n", f"line {len(text.splitlines()) + 1}:", "finite"),
        (gzip.compress(text + b"1 61 1\n", 1), f"line {len(text.splitlines()) + 1}:", "column '61'"),
        (BANNER + "array real general\n100000 100000\n1\n", "line 2", "promises"),
        (BANNER + "coordinate real general\n5 3000000000 1\n1 1 1\n", "line 2", "limit"),
        (BANNER + "coordinate real general\n2 2 1\n1 1 1,5\n", "line 3", "'1,5'"),
        (BANNER + "coordinate real symmetric\n2 3 1\n1 1 1\n", "square"),
        ("1 1:2\n2 1:inf\n", "line 2", "finite"),
        ("1 1:2\n2 3000000000:1\n", "line 2", "limit"),
    ]:
        batch.refuses(batch.write("broken", contents), *map(str, words))
    batch.refuses(batch.path("absent.mtx"), "No such file")
    batch.refuses(batch.folder, "folder")
    batch.refuses(f"{batch.write('A.npy', npy(A))}:x", "no named variables")
    batch.refuses(batch.write("A.npy", npy(np.r_[1, 2, 3, np.nan])), "row 4", stream=True)
    batch.reads(batch.write("bounds.txt", "-inf\n0\nInf\n"), [-np.inf, 0, np.inf], infinite=True)


@pytest.mark.filterwarnings("ignore::scipy.sparse.SparseEfficiencyWarning")
def test_round_trips_and_refusals(tmp_path: Path) -> None:
    batch = Batch(tmp_path)
    for add in add_text, add_numpy, add_containers, add_shards, add_broken:
        add(batch)
    batch.verify(1, 4)


def test_other_software_reads_what_is_written(tmp_path: Path) -> None:
    batch = Batch(tmp_path)
    loaders = {
        "npy": np.load,
        "mtx": scipy.io.mmread,
        "csv": lambda path: np.loadtxt(path, delimiter=",", ndmin=2),
    }
    if batch.has_hdf5():
        loaders["h5"] = lambda path: h5py.File(path)[path.stem][:]

    def add(A: Any, extension: str) -> None:
        copy = batch.path(f"x.{extension}")

        def check(_: object) -> bool:
            if extension == "petsc":
                return copy.read_bytes() in (petsc(A), petsc(A, ">i8"))
            written = loaders[extension](copy)
            return same(written.reshape(len(A), -1), A) and (
                extension in "mtx csv" or written.shape == A.shape
            )

        batch.add(batch.write("x.npy", npy(A)), check, copy=copy)

    for shape in (2,), (50,), (2, 5), (31, 3):
        for extension in [*loaders, "petsc"]:
            add(dense(shape), extension)
    source = batch.write("x.npy", npy(dense((3,))))
    batch.add(source, lambda got: "No such file" in got["refusal"], copy=tmp_path / "absent" / "x.csv")
    batch.verify(3)
