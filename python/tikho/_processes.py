"""The processes that solve together, and how an error on one reaches them all."""

import pickle
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from tikho._library import OTHER_MPI, Callbacks, library, lock, text
from tikho._options import with_keywords

PETSC_ERR_MEM = 55


def check_communicator(comm: Any) -> None:
    if not hasattr(comm, "py2f"):
        raise TypeError(f"comm must be an mpi4py communicator, not {type(comm).__name__}")
    from mpi4py import MPI

    if MPI._handleof(MPI.COMM_WORLD) != library().tikho_binding_world():
        raise RuntimeError(f"mpi4py {OTHER_MPI}")
    if not MPI.Is_initialized() or MPI.Is_finalized():
        raise ValueError("comm was given, but MPI is not running")
    if comm == MPI.COMM_NULL or comm.Is_inter():
        raise ValueError("comm must be an intracommunicator that this process belongs to")


def is_fault(status: int) -> bool:
    """Unlike a refusal or a stop, it may have reached this process alone."""
    return status not in (0, library().TIKHO_ERR_INPUT, library().TIKHO_STOPPED)


def portable(error: BaseException) -> BaseException:
    """The error, or its text if it would not survive the journey to another process."""
    try:
        pickle.loads(pickle.dumps(error))
    except Exception:
        return RuntimeError(f"{type(error).__name__}: {error}")
    return error


class Processes:
    """An mpi4py communicator, or this process alone for None. Every method but `share` is collective."""

    def __init__(self, comm: Any = None) -> None:
        if comm is not None:
            check_communicator(comm)
        self.comm = comm
        self.count: int = 1 if comm is None else comm.size
        self.index: int = 0 if comm is None else comm.rank

    @property
    def handle(self) -> int:
        with lock:
            return int(library().tikho_comm_self() if self.comm is None else self.comm.py2f())

    def share(self, size: int) -> slice:
        """This process's part of so many rows."""
        return slice(size * self.index // self.count, size * (self.index + 1) // self.count)

    def gather(self, value: Any) -> list[Any]:
        return [value] if self.count == 1 else list(self.comm.allgather(value))

    def raise_any(self, error: BaseException | None) -> None:
        """Raises this process's error, or else that of the first process that has one."""
        errors = self.gather(portable(error) if error and self.count > 1 else None)
        if error is not None:
            raise error
        for index, other in enumerate(errors):
            if other is not None:
                other.add_note(f"It was raised on process {index}.")
                raise other

    @contextmanager
    def together(self) -> Iterator[None]:
        """For a block without collective calls: an exception on any process is raised on all."""
        try:
            yield
        except Exception as error:
            self.raise_any(error)
        else:
            self.raise_any(None)

    def check(self, status: int, callbacks: Callbacks | None = None) -> None:
        """Turns the status of a call into an exception."""
        if not status:
            return
        if not is_fault(status):
            message = with_keywords(text(library().tikho_message()))
            self.raise_any(callbacks.errors.pop() if callbacks and callbacks.errors else None)
            raise ValueError(message)
        if self.count > 1:
            self.comm.Abort(1)  # the others may be waiting for this one
        if status == PETSC_ERR_MEM:
            raise MemoryError("tikho has run out of memory; state what it may use with `memory`")
        raise RuntimeError(f"tikho has failed with PETSc's error {status}, whose cause is on standard error")
