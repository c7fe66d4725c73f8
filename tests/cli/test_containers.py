"""HDF5 and netCDF files give the values that they stand for, which are not always the numbers in them."""

from __future__ import annotations

import shutil
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pytest
from conftest import Tikho
from readers import Batch
from test_formats import dense, npy, npz, sparse

RAW = np.arange(-7, 8).reshape(5, 3) * 4000
BYTES = np.arange(15).reshape(5, 3) * 17

# The stored numbers, their attributes, and their values or the words of their refusal.
PACKINGS: list[tuple[Any, dict[str, Any], Any]] = [
    (RAW.astype("i2"), {"scale_factor": 0.25, "add_offset": 200.0}, RAW / 4 + 200),
    (RAW.astype("i4"), {"scale_factor": np.float32(-0.5), "_FillValue": np.int32(1)}, RAW / -2),
    (RAW.astype("f4"), {"add_offset": np.int32(3), "missing_value": 1e20}, RAW + 3),
    (RAW.astype("i2"), {"scale_factor": "0.5"}, RAW / 2),
    (RAW.astype("i2"), {"_Unsigned": "true", "scale_factor": 2.0}, RAW % 65536 * 2),
    (BYTES.astype("u1").view("i1"), {"_Unsigned": "true", "valid_range": np.array([0, -2], "i1")}, BYTES),
    (BYTES.astype("u1").view("i1"), {"valid_range": np.array([0, 255], "i2")}, BYTES),
    (np.array([[-127, 127]], "i1"), {}, [[-127, 127]]),
    (RAW.astype("i2"), {"scale_factor": 0.25, "valid_range": [-7000.0, 7000.0]}, RAW / 4),
    (RAW.astype("i2"), {"scale_factor": 0.25, "valid_range": [-7000.0, 6999.0]}, "row 5, column 3"),
    (RAW.astype("i2"), {"scale_factor": 0.25, "_FillValue": np.int16(4000)}, "row 3, column 3"),
    (RAW.astype("i2"), {"_Unsigned": "true", "_FillValue": np.int16(-4000)}, "row 3, column 1"),
    (RAW.astype("f8"), {"missing_value": [1.0, 8000.0]}, "row 4, column 1"),
    (np.array([[1, -999.9]], "f4"), {"missing_value": -999.9}, "row 1, column 2"),
    (np.array([[1, np.nan]]), {"_FillValue": np.nan}, "row 1, column 2"),
    (RAW.astype("i2"), {"valid_min": np.int16(-27999)}, "row 1, column 1"),
    (RAW.astype("i2"), {"valid_max": np.int16(20000), "add_offset": -9000.0}, "row 5, column 2"),
]


def expect(batch: Batch, path: Path, outcome: Any) -> None:
    for stream in False, True:
        if isinstance(outcome, str):
            batch.refuses(path, outcome, "missing", stream=stream)
        else:
            batch.reads(path, outcome, stream=stream)


def add_packed_hdf5(batch: Batch) -> None:
    for stored, attributes, outcome in PACKINGS:
        for text in str, np.bytes_:
            with h5py.File(path := batch.path("A.h5"), "w") as file:
                file["A"] = stored
                file["A"].attrs.update(
                    {k: text(v) if isinstance(v, str) else v for k, v in attributes.items()}
                )
            expect(batch, path, outcome)
    with h5py.File(path := batch.path("A.h5"), "w", userblock_size=8192) as file:
        file["image"] = np.array([[65535, 0]], "u2")
        file["signed"], file["columns"] = np.array([255, 1], "u1"), RAW
        file["signed"].attrs["_Unsigned"], file["columns"].attrs["scale_factor"] = "false", [1.0, 2.0, 3.0]
    batch.reads(f"{path}:image", [[65535, 0]])
    batch.reads(f"{path}:signed", [-1, 1])
    batch.refuses(f"{path}:columns", "scale_factor")


def add_sparse_groups(batch: Batch) -> None:
    def save(A: Any, name: str = "X", **attributes: Any) -> Path:
        with h5py.File(path := batch.path("a.h5ad"), "w") as file:
            group = file.require_group(name)
            for member in "data", "indices", "indptr":
                group.create_dataset(member, data=getattr(A, member), compression="gzip")
            group.attrs.update({key.replace("ing_", "ing-"): value for key, value in attributes.items()})
        return path

    for shape in (9, 4), (6, 6):
        for A in sparse(shape), sparse(shape).tocsc():
            batch.reads(save(A, encoding_type=f"{A.format}_matrix", shape=shape), A, tells={"notes": "/X"})
            batch.reads(save(A, "/", h5sparse_format=np.bytes_(A.format), h5sparse_shape=shape), A)
            with h5py.File(path := save(A, "matrix"), "a") as file:
                file["matrix/shape"] = shape
            if shape == (9, 4):
                batch.reads(path, A)
            else:
                batch.refuses(path, "neither csr_matrix nor csc_matrix")
    A = sparse((9, 4))
    for attributes in {"shape": A.shape}, {}:
        with h5py.File(
            path := save(A, "layers/counts", encoding_type="csr_matrix", **attributes), "a"
        ) as file:
            file["obsm/X_pca"], file["obs/age"] = dense((9, 2)), dense((9,))
        batch.refuses(path, "/layers/counts, /obsm/X_pca")
        batch.reads(path, dense((9,)), vectors=True)
    batch.refuses(f"{path}:layers/counts", "'shape'")
    with h5py.File(path := save(A, encoding_type="csr_matrix", shape=(9, 3)), "a") as file:
        file["obs/n/values"], file["obs/n/mask"] = np.arange(9), np.arange(9) == 4
        file["obs/n"].attrs["encoding-type"] = "nullable-integer"
    batch.refuses(path, "from 0 to 2")
    batch.refuses(f"{path}:obs/n", "masked")


def save_virtual(folder: Path, A: Any, sources: list[str]) -> Path:
    """A in two halves, beside a vector that must not be taken in its place."""
    folder.mkdir()
    whole, half = h5py.VirtualLayout(A.shape, "f8"), len(A) // 2
    for k, name in enumerate(sources):
        with h5py.File(folder / name, "w") as file:
            file["A"] = A[k * half : (k + 1) * half]
        whole[k * half : (k + 1) * half] = h5py.VirtualSource(name, "A", (half, A.shape[1]))
    with h5py.File(folder / "A.h5", "w") as file:
        file.create_virtual_dataset("A", whole)
        file["b"] = A[:, 0]
    return folder / "A.h5"


def add_virtual(batch: Batch) -> None:
    A, sources = dense((8, 3)), ["top.h5", "end.h5"]
    batch.reads(path := save_virtual(batch.path("whole"), A, sources), A)
    batch.refuses(path, "changed", stream=True, rewrite=path.with_name("end.h5"))
    folder = batch.path("absolute")
    save_virtual(folder, A, [str(folder / name) for name in sources])
    batch.reads(folder.rename(batch.path("moved")) / "A.h5", A)

    path = save_virtual(batch.path("lost"), A, sources)
    path.with_name("end.h5").unlink()
    batch.refuses(path, "end.h5", "lost")
    outer = h5py.VirtualLayout(A.shape, "f8")
    outer[:] = h5py.VirtualSource(path, "A", A.shape)
    with h5py.File(batch.path("outer.h5"), "w") as file:
        file.create_virtual_dataset("A", outer)
    batch.refuses(batch.path("outer.h5"), "end.h5", "lost")
    for name, rows, scale, cause in ("B", 4, 1, "lost"), ("A", 3, 1, "smaller"), ("A", 4, 2, "packed"):
        path = save_virtual(batch.path("altered"), A, sources)
        with h5py.File(path.with_name("end.h5"), "w") as file:
            file.create_dataset(name, data=A[:rows]).attrs["scale_factor"] = scale
        batch.refuses(path, "end.h5", cause)


def add_foreign_groups(batch: Batch) -> None:
    with h5py.File(path := batch.path("A.h5"), "w") as file:
        file["A/type"], file["A/value"] = np.bytes_("matrix"), dense((4, 4))
        file["A"].attrs["OCTAVE_NEW_FORMAT"] = np.uint8(1)
    for variable in "", ":A", ":/A/value":
        batch.refuses(f"{path}{variable}", "Octave", "save -v7")
    with h5py.File(path := batch.path("A.mat"), "w", userblock_size=512) as file:
        file["T"], file["model/weights"] = np.ones((1, 6), "u4"), dense((4, 4))
        file["T"].attrs["MATLAB_object_decode"], file["model"].attrs["MATLAB_object_decode"] = 3, 2
    path.write_bytes(b"MATLAB" + path.read_bytes()[6:])
    for variable in "", ":T", ":model.weights":
        batch.refuses(f"{path}{variable}", "MATLAB object")


def test_hdf5(tmp_path: Path) -> None:
    batch = Batch(tmp_path)
    if not batch.has_hdf5():
        pytest.skip("built without HDF5")
    for add in add_packed_hdf5, add_sparse_groups, add_virtual, add_foreign_groups:
        add(batch)
    batch.verify(1, 3)


def add_netcdf(batch: Batch, library: Any, form: str) -> None:
    for stored, attributes, outcome in PACKINGS:
        with library.Dataset(path := batch.path("A.nc"), "w", format=form) as file:
            axes = file.createDimension("row", None), file.createDimension("column", stored.shape[1])
            variable = file.createVariable("A", stored.dtype, axes, fill_value=attributes.get("_FillValue"))
            variable[:] = stored
            variable.setncatts({key: value for key, value in attributes.items() if key != "_FillValue"})
        expect(batch, path, outcome)

    G, d = dense((7, 2, 3)), np.arange(7, dtype="i2")
    for records in None, 7:
        with library.Dataset(path := batch.path("run.nc"), "w", format=form) as file:
            file.history = "odd length"
            for name, size in ("time", records), ("y", 2), ("x", 3), ("side", 2):
                file.createDimension(name, size)
            file.createVariable("x", "f4", ("x",))[:] = [1, 2, 3]
            file.createVariable("time", "f8", ("time",)).bounds = "edges"
            file["time"][:] = d
            file.createVariable("d", "i2", ("time",))[:] = d
            file.createVariable("G", "f8", ("time", "y", "x"), zlib=True)[:] = G
            file.createVariable("edges", "f8", ("time", "side"))[:] = np.c_[d, d + 1]
        name = "G" if form.startswith("NETCDF3") else "/G"
        batch.reads(path, G, tells={"shape": [2, 3, 0], "notes": f"took the variable {name}"})
        batch.refuses(f"{batch.write('cut.nc', path.read_bytes()[:-1])}:edges", "truncated")
        batch.reads(path, d, vectors=True)
        batch.reads(f"{path}:/x", [1, 2, 3])
        batch.refuses(f"{path}:A", "no variable 'A'")

    for kind in "f8", "f4", "i4", "i2":
        with library.Dataset(path := batch.path("b.nc"), "w", format=form) as file:
            file.createVariable("b", kind, (file.createDimension("row", 5),))[:3] = [1, 2, 3]
        batch.refuses(path, "row 4", "default fill")


def test_netcdf(tmp_path: Path) -> None:
    library = pytest.importorskip("netCDF4")
    batch = Batch(tmp_path)
    classic = ["NETCDF3_CLASSIC", "NETCDF3_64BIT_OFFSET", "NETCDF3_64BIT_DATA"]
    if not batch.has_hdf5():
        pytest.skip("built without HDF5")
    for form in [*(classic if batch.has_netcdf() else []), "NETCDF4_CLASSIC", "NETCDF4"]:
        add_netcdf(batch, library, form)
    if batch.has_netcdf():  # a list of 2e9 variables
        batch.refuses(batch.write("A.nc", b"CDF\1" + bytes(20) + b"\0\0\0\x0b\x7f\0\0\0"), "promises")
    with library.Dataset(path := batch.path("A.nc"), "w") as file:
        group = file.createGroup("model/prior")
        axes = group.createDimension("i", 5), group.createDimension("j", 3)
        group.createVariable("A", ">i8", axes, endian="big")[:] = RAW
        group["A"].setncattr_string("add_offset", "0.5")
    for variable in "", ":model/prior/A", ":/model/prior/A":
        batch.reads(f"{path}{variable}", RAW + 0.5)
    batch.verify(1, 3)


def test_a_variable_that_cannot_be_read_is_not_passed_over(tmp_path: Path) -> None:
    batch = Batch(tmp_path)
    A = dense((4, 3))
    batch.refuses(batch.write("A.npz", npz(A=A * 1j, L=A)), "holds A, L", "complex")
    batch.refuses(batch.write("A.npz", npz(A=A * 1j, b=A[:, 0])), "complex")
    batch.reads(batch.write("A.npz", npz(A=A, spectrum=A[:, 0] * 1j, names=[["a", "b"]] * 2)), A)
    batch.verify(2)


def test_a_streamed_file_that_is_rewritten_is_noticed(tmp_path: Path) -> None:
    batch = Batch(tmp_path)
    A = dense((40, 3))
    for contents in npy(A), npz(A=A):
        batch.refuses(path := batch.write("A", contents), "changed", stream=True, rewrite=path)
    for shard in 0, 2, 4:
        parts = [batch.write(f"A{k}.npy", npy(A)) for k in range(5)]
        batch.refuses(batch.path("A*.npy"), parts[shard].name, "changed", stream=True, rewrite=parts[shard])
    batch.reads(
        path := batch.write("A", npy(A)), A, stream=True, rewrite=shutil.copy(path, batch.path("other"))
    )
    batch.verify(1, 2, 4)


def test_the_summary_names_the_variables(tikho: Tikho) -> None:
    A = np.random.default_rng(2).standard_normal((6, 2))
    np.savez(tikho.directory / "run.npz", kernel=A, data=A @ [1, 2])
    run = tikho.solve("run.npz", "run.npz", "--alpha", 0, processes=2)
    np.testing.assert_allclose(run.x, [1, 2], rtol=1e-12)
    assert run.summary["notes"] == "run.npz: took the variable kernel\nrun.npz: took the variable data\n"
    assert "took the variable kernel" in run.stdout
    assert "took the variable kernel" in tikho("predict", run.folder, "run.npz", "--out", "p.npy").stdout
