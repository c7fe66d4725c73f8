"""NumPy's, SciPy's and petsc4py's matrices, as the library takes them.

Making a source checks and converts on this process alone. `create` is then collective.
"""

import sys
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from tikho._ffi import ffi
from tikho._library import Callbacks, address, library
from tikho._options import Input
from tikho._processes import Processes


class Source(Protocol):
    shape: tuple[int, ...]  # as it was given

    def create(self, comm: int, out: Any) -> int: ...


def pointer(array: NDArray[Any], c_type: str = "void *") -> Any:
    return ffi.cast(c_type, array.ctypes.data)


def type_code(dtype: np.dtype[Any]) -> int | None:
    """The tikho_type, if there is one."""
    name = "uint8" if dtype.kind == "b" else dtype.name
    return getattr(library(), f"TIKHO_{name.upper()}", None) if dtype.isnative else None


def real_array(name: str, value: Any) -> NDArray[Any]:
    """The caller's own memory, unless the library cannot read its type."""
    if isinstance(value, np.ma.MaskedArray) and value.mask.any():
        raise ValueError(f"{name} has masked entries; fill them, or leave their rows out")
    array = np.asarray(value)
    if array.dtype.kind not in "biufO":
        raise ValueError(f"{name} must hold real numbers, not {array.dtype}")
    if type_code(array.dtype) is not None and array.flags.aligned:
        return array
    try:
        return array.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold real numbers: {error}") from None


class Dense:
    def __init__(self, given: Input, values: Any, own: Callable[[int], slice]) -> None:
        array = real_array(given.name, values)
        self.shape = array.shape
        vector = array.ndim == 1 and (given.vectors or not given.per_datum)  # as a penalty, a diagonal
        if vector or (given.vectors and array.ndim > 2 and not given.per_datum):
            array = array.reshape(-1, 1)
        if array.ndim != 2:
            axes = "one axis or two" if given.vectors else "two axes"
            raise ValueError(f"{given.name} must have {axes}, but its shape is {array.shape}")
        self.array = array[own(len(array))]

    def create(self, comm: int, out: Any) -> int:
        a = self.array
        strides = (stride // a.itemsize for stride in a.strides)
        return int(
            library().tikho_matrix_from_dense(comm, *a.shape, type_code(a.dtype), pointer(a), *strides, out)
        )


class Sparse:
    def __init__(self, given: Input, own: Callable[[int], slice]) -> None:
        self.shape = given.value.shape
        if len(self.shape) != 2:
            raise ValueError(f"{given.name} must have two axes, but its shape is {self.shape}")
        csr = given.value.tocsr()
        rows = own(self.shape[0])
        index_type = np.result_type(csr.indptr, csr.indices, np.int32)
        self.offsets = np.ascontiguousarray(csr.indptr[rows.start : rows.stop + 1], index_type)
        self.indices = np.ascontiguousarray(csr.indices, index_type)
        self.values = np.ascontiguousarray(real_array(given.name, csr.data))
        stored = min(len(self.indices), len(self.values))
        if len(csr.indptr) != self.shape[0] + 1 or self.offsets[-1] > stored:
            raise ValueError(f"{given.name} is damaged: its indptr does not match its other arrays")

    def create(self, comm: int, out: Any) -> int:
        arrays = {name: pointer(getattr(self, name)) for name in ("offsets", "indices", "values")}
        types = {"index_type": type_code(self.indices.dtype), "value_type": type_code(self.values.dtype)}
        csr = ffi.new("tikho_csr *", arrays | types)
        return int(library().tikho_matrix_from_csr(comm, len(self.offsets) - 1, self.shape[1], csr, out))


class Operator:
    """Its products are called with vectors of one axis, as SciPy's own solvers call them."""

    def __init__(self, given: Input, own: Callable[[int], slice], callbacks: Callbacks) -> None:
        operator = given.value
        self.shape = m, n = tuple(map(int, operator.shape))
        rows = own(m)
        self.count = count = rows.stop - rows.start

        def view(values: Any, length: int) -> NDArray[np.float64]:
            return np.frombuffer(ffi.buffer(values, 8 * length), np.float64)

        def checked(product: Any, length: int) -> NDArray[Any]:
            values = real_array(f"a product with {given.name}", product).reshape(-1)
            if len(values) != length:
                raise ValueError(f"a product with {given.name} has {len(values)} values, not {length}")
            return values

        def multiply(_: Any, x: Any, y: Any) -> int:
            view(y, count)[:] = checked(operator.matvec(view(x, n).copy()), m)[rows]
            return 0

        def multiply_transposed(_: Any, y: Any, x: Any) -> int:
            whole = np.zeros(m)
            whole[rows] = view(y, count)
            view(x, n)[:] = checked(operator.rmatvec(whole), n)
            return 0

        self.products = [callbacks.wrap("tikho_product", f, 1) for f in (multiply, multiply_transposed)]

    def create(self, comm: int, out: Any) -> int:
        c = library()
        sizes = self.count, self.shape[1], c.TIKHO_UNSET
        return int(c.tikho_matrix_from_products(comm, *sizes, *self.products, ffi.NULL, out))


class PetscMatrix:
    def __init__(self, given: Input, module: Any) -> None:
        if address(ffi.dlopen(module.__file__).PetscInitialize) != address(library().tikho_binding_petsc()):
            raise RuntimeError("petsc4py was built on another PETSc than tikho; install both on the same one")
        if not given.value.handle:
            raise ValueError(f"{given.name} is a Mat that has not been created")
        self.mat = given.value
        self.shape = self.mat.getSize()

    def create(self, comm: int, out: Any) -> int:
        return int(library().tikho_binding_from_petsc(comm, ffi.cast("void *", self.mat.handle), out))


def source_of(given: Input, processes: Processes, callbacks: Callbacks) -> Source:
    def everything(size: int) -> slice:
        return slice(0, size)

    value, own = given.value, everything if given.per_datum else processes.share
    petsc = sys.modules.get("petsc4py.PETSc")
    if petsc and isinstance(value, petsc.Mat):
        return PetscMatrix(given, petsc)
    if petsc and isinstance(value, petsc.Vec):
        return Dense(given, value.array_r.copy(), everything)
    if hasattr(type(value), "tocsr"):
        return Dense(given, value.toarray(), own) if given.vectors else Sparse(given, own)
    if hasattr(value, "matvec") and hasattr(value, "rmatvec") and not given.vectors:
        return Operator(given, own, callbacks)
    return Dense(given, value, own)
