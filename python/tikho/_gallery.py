"""The built-in test problems."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tikho._ffi import ffi
from tikho._library import Strings, library, lock
from tikho._matrices import pointer
from tikho._options import Arguments, spell
from tikho._processes import Processes
from tikho._run import Array


@dataclass(frozen=True, eq=False)
class Problem:
    """b = A x_true + noise. A is an array, a SciPy CSR matrix or a LinearOperator."""

    A: Any
    b: Array
    x_true: Array
    shape: tuple[int, ...]
    """The grid of the unknowns."""
    noise_std: float


def destroy(matrix: Any) -> None:
    with lock:
        library().tikho_matrix_destroy(ffi.new("tikho_matrix **", matrix))


def as_array(matrix: Any, rows: int, columns: int) -> Array:
    values = np.empty((rows, columns))
    Processes().check(library().tikho_binding_dense(matrix, pointer(values, "double *")))
    return values


def as_vectors(matrix: Any, rows: int, targets: int) -> Array:
    values = as_array(matrix, rows, targets)
    return values[:, 0] if targets == 1 else values


def as_csr(matrix: Any, m: int, n: int, nonzeros: int) -> Any:
    from scipy.sparse import csr_matrix

    offsets, indices, values = np.empty(m + 1, np.int64), np.empty(nonzeros, np.int32), np.empty(nonzeros)
    Processes().check(
        library().tikho_binding_csr(matrix, pointer(offsets), pointer(indices), pointer(values))
    )
    return csr_matrix((values, indices, offsets), shape=(m, n))


def as_operator(matrix: Any, m: int, n: int) -> Any:
    from scipy.sparse.linalg import LinearOperator

    def multiply(vectors: Any, transposed: bool = False) -> Array:
        given = np.ascontiguousarray(vectors.astype(np.float64, casting="same_kind")).reshape(
            len(vectors), -1
        )
        product = np.empty((n if transposed else m, given.shape[1]))
        with lock:
            arguments = matrix, transposed, given.shape[1], pointer(given), pointer(product)
            Processes().check(library().tikho_binding_multiply(*arguments))
        return product

    def multiply_transposed(vectors: Any) -> Array:
        return multiply(vectors, transposed=True)

    return LinearOperator((m, n), multiply, multiply_transposed, multiply, np.float64, multiply_transposed)


def problem(
    name: str,
    size: int | tuple[int, ...] | None = None,
    *,
    noise_level: float | None = None,
    noise_correlation: float | None = None,
    seed: int | None = None,
    **parameters: float | str,
) -> Problem:
    """The problem that `tikho solve --problem` solves, such as `problem("tomo", 64, angles=30)`.

    The noise is 0.01 of b's root mean square, unless `noise_level` says otherwise.
    """
    settings = ",".join(f"{key}={spell(value)}" for key, value in parameters.items())
    arguments = Arguments()
    arguments.add_option("problem", f"{name}:{settings}" if settings else name)
    arguments.add_option("size", size)
    arguments.add_option("noise_level", noise_level)
    arguments.add_option("noise_correlation", noise_correlation)
    arguments.add_option("seed", seed)

    c, words, made = library(), Strings(arguments.words), ffi.new("tikho_generated *")
    with lock:
        Processes().check(c.tikho_binding_generate(len(words.items), words.array, made))
        matrix, b, x = (ffi.gc(handle, destroy) for handle in (made.A, made.b, made.x))
        m, n, targets = made.outline.m, made.outline.n, made.outline.targets
        if made.outline.storage == c.TIKHO_MATRIX_FREE:
            A = as_operator(matrix, m, n)
        elif made.outline.storage == c.TIKHO_SPARSE:
            A = as_csr(matrix, m, n, made.outline.nonzeros)
        else:
            A = as_array(matrix, m, n)
        shape = tuple(axis for axis in made.outline.shape if axis) or (n,)
        return Problem(A, as_vectors(b, m, targets), as_vectors(x, n, targets), shape, made.noise_std)
