"""Every public file is read as Python's libraries read it, or is refused with its cause."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd
import scipy.io
import scipy.sparse
from readers import Batch
from sklearn.datasets import load_svmlight_file

PAST_A_LIMIT = r"(dim|index|value)_gt_(int64|float|complex)"


def expect(batch: Batch, name: object, value: Any) -> None:
    values = value.data if scipy.sparse.issparse(value) else value
    if values.dtype.kind == "c" or values.dtype.names == ("real", "imag"):
        batch.refuses(name, "complex")
    elif values.dtype.kind not in "fiub":
        batch.refuses(name)
    elif 0 in value.shape:
        batch.refuses(name, "empty")
    elif not np.isfinite(values).all():
        batch.refuses(name, "row", "not a finite number")
    else:
        batch.reads(name, value.astype(float))


def add_matrix_market(batch: Batch, data: Path) -> None:
    for path in sorted(data.rglob("*.mtx*")):
        if path.parent.name == "invalid" or re.search(PAST_A_LIMIT, path.name):
            batch.refuses(path, ": line ")
        elif path.suffix == ".gz":
            expect(batch, path, scipy.io.mmread(path))
        elif "complex" in path.read_text().lower().splitlines()[0]:
            batch.refuses(path, "line 1", "complex")
        else:  # SciPy knows neither vectors nor loose banners
            lines = [line.strip() for line in path.read_text().lower().splitlines() if line.strip()]
            words = lines[0].replace("double", "real").split()
            body = [line.split() for line in lines if not line.startswith("%")]
            if words[1] == "vector":
                body = [
                    [w[0], "1", *w[1:]] if i == 0 or words[2] == "coordinate" else w
                    for i, w in enumerate(body)
                ]
            text = "\n".join(map(" ".join, [["%%MatrixMarket matrix", *words[2:]], *body])).replace(
                "integer", "real"
            )
            expect(batch, path, scipy.io.mmread(batch.write("strict.mtx", text + "\n")))


def add_numpy(batch: Batch, data: Path) -> None:
    for path in sorted(data.rglob("*.npy")):
        expect(batch, path, np.load(path))
    for path in sorted(data.rglob("*.npz")):
        archive = np.load(path)
        if "format" in archive:
            arrays = (archive["data"], archive["indices"], archive["indptr"])
            kind = (
                scipy.sparse.csr_matrix if archive["format"].astype(str) == "csr" else scipy.sparse.csc_matrix
            )
            expect(batch, path, kind(arrays, shape=tuple(archive["shape"])))
        else:
            for name in archive:
                expect(batch, f"{path}:{name}", archive[name])


def matlab_variables(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    if value.dtype.names and value.shape == (1, 1):
        for key in value.dtype.names:
            yield from matlab_variables(f"{name}.{key}", value[key][0, 0])
    else:
        yield name, value


def hdf5_variables(name: str, item: Any) -> Iterator[tuple[str, Any]]:
    if "MATLAB_sparse" in item.attrs:
        values, rows = (item["data"][:], item["ir"][:]) if "data" in item else (np.zeros(0), np.zeros(0, int))
        values = values.view(complex) if values.dtype.names else values
        shape = (int(item.attrs["MATLAB_sparse"]), len(item["jc"]) - 1)
        yield (
            name,
            scipy.sparse.csc_matrix((values, rows.astype(int), item["jc"][:].astype(int)), shape=shape),
        )
    elif isinstance(item, h5py.Group):
        for key in item:
            if not key.startswith("#"):
                yield from hdf5_variables(f"{name}.{key}".lstrip("."), item[key])
    elif item.attrs.get("MATLAB_class") == b"char":
        yield name, np.array("text")
    else:
        yield name, np.zeros((0, 0)) if "MATLAB_empty" in item.attrs else item[:].T


def add_matlab(batch: Batch, data: Path) -> None:
    hdf5, matio = batch.has_hdf5(), batch.has_matio()
    for path in sorted(data.rglob("*.mat")):
        if not (hdf5 if h5py.is_hdf5(path) else matio):
            batch.refuses(path, "built without")
        elif h5py.is_hdf5(path):
            with h5py.File(path) as file:
                for name, value in hdf5_variables("", file):
                    expect(batch, f"{path}:{name}", value)
        else:
            for key, top in scipy.io.loadmat(path).items():
                for name, value in [] if key.startswith("__") else matlab_variables(key, top):
                    expect(batch, f"{path}:{name}", value)
    if matio:
        A = scipy.io.loadmat(data / "lsq/Maragal_1.mat")["Problem"]["A"][0, 0]
        batch.reads(data / "lsq/Maragal_1.mat", A)
        batch.refuses(data / "formats/mat/v7/partial.mat", "var1, var2")


def petsc_objects(path: Path) -> Iterator[Any]:
    integer, scalar = ">i8" if "int64" in path.name else ">i4", ">f4" if "float32" in path.name else ">f8"
    with path.open("rb") as file:
        while (start := np.fromfile(file, integer, 2)).size:
            if start[0] == 1211214:
                yield np.fromfile(file, scalar, start[1])
                continue
            n, count = np.fromfile(file, integer, 2)
            offsets = np.r_[0, np.cumsum(np.fromfile(file, integer, start[1]))]
            columns, values = np.fromfile(file, integer, count), np.fromfile(file, scalar, count)
            yield scipy.sparse.csr_matrix((values.astype(float), columns.astype(int), offsets), (start[1], n))


def add_petsc(batch: Batch, folder: Path) -> None:
    for path in sorted(folder.iterdir()):
        if "complex" in path.name:
            batch.refuses(path, "complex")
        else:
            for index, value in enumerate(petsc_objects(path)):
                expect(batch, f"{path}:{index + 1}" if index else path, value)
    batch.reads(folder / "tiny_system", [3, 4, 4, 3], vectors=True)
    batch.refuses(folder / "tiny_system_with_x0", "2, 3", vectors=True)


def add_svmlight(batch: Batch, data: Path) -> None:
    for path in [*sorted((data / "formats/svmlight").iterdir()), data / "regression/cpusmall.txt"]:
        if "invalid" in path.name:
            batch.refuses(path, "line 1", "order" if "order" in path.name else "python")
        elif "multilabel" in path.name:
            batch.reads(path, load_svmlight_file(str(path), multilabel=True)[0])
            batch.refuses(path, "line 2", "several labels", dataset=True)
        else:
            batch.reads(path, *load_svmlight_file(str(path)), dataset=True)


def add_tables(batch: Batch, data: Path) -> None:
    for name, separator, target in [
        ("diabetes.tab.txt", "\t", "Y"),
        ("prostate.csv", ",", "lpsa"),
        ("prostate.data", r"\s+", "lpsa"),
        ("Hitters.csv", ",", "Salary"),
        ("gasoline.csv", ",", "octane"),
        ("winequality-red.csv", ";", "quality"),
        ("meats.csv", ",", "protein,water,fat"),
    ]:
        path, targets = data / "regression" / name, target.split(",")
        frame = pd.read_csv(path, sep=separator, float_precision="round_trip").dropna()
        features = frame.drop(columns=[*targets, "id", "row_names"], errors="ignore")
        words = features.select_dtypes(exclude="number").columns
        A = pd.concat(
            [pd.get_dummies(features[[c]], prefix_sep="=", drop_first=True) for c in features], axis=1
        )
        options: dict[str, Any] = {
            "target": target,
            "drop_missing": True,
            "categorical": ",".join(words) or None,
        }
        batch.reads(path, A, frame[targets], {"features": list(A)}, **options)
    hitters = data / "regression/Hitters.csv"
    batch.refuses(hitters, "line 2", "League", "--categorical", target="Salary")
    batch.refuses(hitters, "line 2", "Salary", "--drop-missing", target="Salary", drop="*League,Division")
    for path in sorted((data / "nist").iterdir()):
        batch.reads(path, np.loadtxt(path, skiprows=60))


def test_every_public_file(data: Path, tmp_path: Path) -> None:
    batch = Batch(tmp_path)
    for add in add_matrix_market, add_numpy, add_matlab, add_svmlight, add_tables:
        add(batch, data)
    add_petsc(batch, data / "formats/petsc")
    assert len(batch.jobs) > 250
    batch.verify(2)
