"""The C library: loading it, taking turns at it, and calling back from it."""

import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from types import TracebackType
from typing import Any

from tikho._ffi import ffi

# PETSc serves one thread at a time. Every call that may reach it holds this lock; none holds the GIL.
lock = threading.RLock()

# A fork waits for its turn, so that the child inherits no call that is half done.
os.register_at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release)

OTHER_MPI = (
    "was built on another MPI than tikho. Build mpi4py on tikho's, with that MPI's mpicc on the path: "
    "pip install --force-reinstall --no-binary mpi4py mpi4py"
)


def address(function: Any) -> int:
    return int(ffi.cast("uintptr_t", function))


@contextmanager
def keeping_signal_handlers() -> Iterator[None]:
    """UCX, which an MPI may link, installs handlers as it loads. Python's signal module cannot see those."""
    sigaction = ffi.dlopen(None).sigaction
    actions = {number: ffi.new("long[64]") for number in signal.valid_signals()}  # room for the struct
    for number, action in actions.items():
        sigaction(number, ffi.NULL, action)
    try:
        yield
    finally:
        for number, action in actions.items():
            sigaction(number, action, ffi.NULL)


@cache
def library() -> Any:
    """Loading starts neither MPI nor PETSc: the first solve does."""
    # It must outlast the interpreter, since MPI's libraries leave threads and memory hooks behind.
    flags = ffi.RTLD_NOW | ffi.RTLD_NODELETE
    with keeping_signal_handlers():
        loaded = ffi.dlopen(str(Path(__file__).with_name("libtikho_python.so")), flags)
    # Another MPI's functions, if they were loaded globally, have taken the place of ours.
    if address(loaded.tikho_binding_mpi()) != address(loaded.PMPI_Init):
        raise RuntimeError(f"a module that is already imported, such as mpi4py, {OTHER_MPI}")
    return loaded


def text(pointer: Any) -> str:
    return os.fsdecode(ffi.string(pointer))


class Strings:
    """A C array of strings, which lasts as long as this object."""

    def __init__(self, strings: list[str]) -> None:
        self.items = [ffi.new("char[]", os.fsencode(string)) for string in strings]
        self.array = ffi.new("char *[]", [*self.items, ffi.NULL])


class Callbacks:
    """Python functions for C to call. An exception in one makes it return its error code, and is kept.

    That includes KeyboardInterrupt, since Python runs its signal handlers on entering a function.
    """

    def __init__(self) -> None:
        self.errors: list[BaseException] = []
        self._alive: list[Any] = []

    def wrap(self, c_type: str, function: Callable[..., int], error_code: int) -> Any:
        errors = self.errors

        def keep(_: type, error: BaseException, traceback: TracebackType | None) -> None:
            errors.append(error.with_traceback(traceback))

        self._alive.append(ffi.callback(c_type, function, error=error_code, onerror=keep))
        return self._alive[-1]
