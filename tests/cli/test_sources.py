"""Compression and encoding are undone whatever a file is called, and foreign formats are refused by name."""

from __future__ import annotations

import bz2
import gzip
import io
import lzma
import struct
import tarfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import scipy.io
import scipy.sparse
from readers import Batch
from test_formats import dense, mtx, npy, petsc, sparse


def zstd(data: bytes) -> bytes:
    """A frame of raw blocks (RFC 8878), as Python has no compressor of its own before 3.14."""
    blocks = [data[k : k + 65536] for k in range(0, len(data), 65536)] or [b""]
    heads = [
        (len(block) << 3 | (k == len(blocks) - 1)).to_bytes(3, "little") for k, block in enumerate(blocks)
    ]
    return b"\x28\xb5\x2f\xfd\x00\x38" + b"".join(
        head + block for head, block in zip(heads, blocks, strict=True)
    )


COMPRESSORS: list[Callable[[bytes], bytes]] = [gzip.compress, bz2.compress, lzma.compress, zstd]


def csv(A: np.typing.NDArray[np.float64]) -> bytes:
    return "".join(",".join(map(repr, row)) + "\n" for row in A.tolist()).encode()


def add_compressed(batch: Batch) -> None:
    A, S = dense((700, 40)), sparse((700, 60))  # several chunks
    for compress in COMPRESSORS:
        for contents, expected in (csv(A), A), (mtx(S), S), (npy(A), A), (npy(np.asfortranarray(A)), A):
            batch.reads(batch.write("A", compress(contents)), expected)
        for contents in csv(A), npy(A):
            streams = compress(contents[:1001]) + compress(b"") + compress(contents[1001:])
            batch.reads(batch.write("A", streams), A, tells={"streamed": False}, stream=True)
            batch.refuses(batch.write("A", streams[:-3]), "truncated")
        row = scipy.sparse.csr_matrix([[0, 2.5]])
        batch.reads(batch.write("A.csv", compress(b"3 2:2.5\n")), row, [3], dataset=True)
        batch.refuses(batch.write("A", compress(b"")), "empty")
        batch.refuses(batch.write("A", compress(petsc(A))), "compressed petsc", "decompress")
    for k, compress in enumerate([*COMPRESSORS, bytes]):
        batch.write(f"part{k}", compress(csv(A[140 * k : 140 * k + 140])))
    batch.reads(batch.path("part*"), A)
    zeros = np.zeros((400000, 1))  # past the best ratio of deflate
    batch.reads(
        batch.write(
            "A", bz2.compress(b"%%MatrixMarket matrix array real general\n400000 1\n" + b"0\n" * 400000)
        ),
        zeros,
    )

    # Without compression inside, only the checksum shows that a digit has changed.
    for contents, old, new in (csv(A), b"123", b"124"), (npy(A), A[600, 0].tobytes(), A[0, 0].tobytes()):
        batch.refuses(batch.write("A", gzip.compress(contents, 0).replace(old, new, 1)), "damaged")


def add_encodings(batch: Batch) -> None:
    rows = np.arange(30000)
    # Surrogate pairs fall across the ends of blocks.
    text = "\ufeffGröße\t𝜇\ty\r\n" + "".join(f"{k}.5\t{'𝛼' if k % 3 else 'é𝛽'}\t{-k}\r\n" for k in rows)
    A, tells = np.c_[rows + 0.5, rows % 3 > 0], {"features": ["Größe", "𝜇=𝛼"]}
    for encoding in "utf-16-le", "utf-16-be":
        data = text.encode(encoding)
        for contents in data, gzip.compress(data, 1), zstd(data):
            batch.reads(batch.write("t.txt", contents), A, -rows, tells, target="y", categorical="𝜇")
        S = sparse((9, 4))
        batch.reads(batch.write("A", ("\ufeff" + mtx(S).decode()).encode(encoding)), S)
        svm = batch.write("A", "\ufeff# a b\n3 1:2\n".encode(encoding))
        batch.reads(svm, scipy.sparse.csr_matrix([[2]]), [3], dataset=True)
        batch.refuses(batch.write("t.txt", "\ufeff1\n2\n".encode(encoding)[:-1]), "UTF-16", "truncated")
        batch.refuses(batch.write("t.txt", "\ufeff1\n\ud8002\n".encode(encoding, "surrogatepass")), "UTF-16")
        batch.refuses(batch.write("t.txt", "1\n2\n".encode(encoding)), "byte-order mark")
    latin = batch.write("t.csv", "Maß,café\n1,2\n".encode("latin-1"))
    batch.reads(latin, [1], [2], {"features": ["Maß"]}, target="café")


def add_misnamed(batch: Batch) -> None:
    A = dense((5, 4))
    for name in "A.mat", "A.mtx", "A.npy", "A.nc", "A.csv.gz":
        for contents in petsc(A), npy(A), csv(A), mtx(A):
            batch.reads(batch.write(name, contents), A)
    if batch.has_matio():
        scipy.io.savemat(batch.path("A.bin"), {"A": A}, format="4")
        batch.reads(batch.path("A.bin"), A)
    batch.refuses(batch.write("A.mat", bytes(range(200))), "no format")
    batch.refuses(batch.write("A.mtx.xz", lzma.compress(b"2 2 2\n1 1 5\n2 2 6\n")), "banner")
    batch.reads(batch.write("t.csv", "PAR1,RDX\n1,2\n"), [[1, 2]])
    batch.reads(batch.write("t.csv", "# name: run 7\n# type: calibration\n1,2\n"), [[1, 2]])


def add_foreign(batch: Batch) -> None:
    octave = "# name: A\n# type: matrix\n# rows: 1\n# columns: 2\n 1 2\n"
    boeing, tape = io.StringIO(), io.BytesIO()
    scipy.io.hb_write(boeing, scipy.sparse.csc_matrix([[1.5, 0], [2, 3]]))
    with tarfile.open(fileobj=tape, mode="w:gz") as archive:
        archive.addfile(tarfile.TarInfo("A.mtx"))
    for contents, *words in [
        (octave.encode(), "Octave", "save -v7"),
        (gzip.compress(b"# Created by Octave 9.2.0\n# name: s\n# type: cell\n1\n"), "Octave"),
        (b"Octave-1-L\0\1\0\0\0A", "Octave"),
        (b"PAR1\x15\0\x15\x5cPAR1", "Parquet", "to_csv"),
        (b"ARROW1\0\0", "Feather"),
        (boeing.getvalue().encode(), "Harwell-Boeing", "hb_read"),
        (boeing.getvalue().replace("RUA", "rsa").replace("\n", "\r\n").encode(), "Rutherford-Boeing"),
        (tape.getvalue(), "tar archive"),
    ]:
        batch.refuses(batch.write("A.mat", contents), *map(str, words))


def matlab_table(name: bytes) -> bytes:
    """An opaque element of a v5 file: its name, its type system, its class, and a reference to its data."""

    def element(kind: int, data: bytes) -> bytes:
        return struct.pack("<II", kind, len(data)) + data + bytes(-len(data) % 8)

    reference = element(6, struct.pack("<II", 13, 0)) + element(5, struct.pack("<ii", 6, 1)) + element(1, b"")
    reference += element(6, struct.pack("<6I", 0xDD000000, 2, 1, 1, 1, 1))
    words = b"".join(element(1, word) for word in (name, b"MCOS", b"table"))
    return element(14, element(6, struct.pack("<II", 17, 0)) + words + element(14, reference))


def add_matlab_objects(batch: Batch) -> None:
    A, b, saved = dense((4, 3)), dense((4, 1)), io.BytesIO()
    scipy.io.savemat(saved, {"b": b})
    head, vector = saved.getvalue()[:128], saved.getvalue()[128:]
    path = batch.write("T.mat", head + matlab_table(b"T") + vector)
    batch.reads(path, b, vectors=True)
    batch.refuses(path, "MATLAB object", "table2array")
    batch.refuses(f"{path}:T", "MATLAB object")
    old = scipy.io.matlab.MatlabObject(np.array([[(A,)]], dtype=[("values", object)]), "model")
    path = batch.path("old.mat")
    scipy.io.savemat(path, {"model": old, "A": A})
    batch.reads(path, A)
    batch.refuses(f"{path}:model", "MATLAB object")
    batch.refuses(f"{path}:model.values", "MATLAB object")


def test_sources(tmp_path: Path) -> None:
    batch = Batch(tmp_path)
    if batch.has_matio():
        add_matlab_objects(batch)
    for add in add_misnamed, add_compressed, add_encodings, add_foreign:
        add(batch)
    batch.verify(1, 3)
