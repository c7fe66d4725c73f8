"""Solving: the program's own job, run in this process on the caller's arrays."""

import os
import warnings
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, overload

from tikho._ffi import ffi
from tikho._folder import read_run
from tikho._library import Callbacks, Strings, library, lock, text
from tikho._matrices import Dense, PetscMatrix, Source, source_of
from tikho._options import Arguments, Input, with_keywords, with_numbered_columns, with_shape_of_mask
from tikho._processes import Processes, is_fault
from tikho._result import Result
from tikho._run import Run, copy_run


class SolverWarning(UserWarning):
    """A warning of the solver. The message starts with its code in the manual."""


class ConvergenceWarning(SolverWarning):
    """A solution in the result is not accurate to the tolerance."""


@dataclass(frozen=True)
class Plan:
    """What a solve would do. Memory is in bytes for each process, A included."""

    method: str
    reason: str
    rule: str
    memory: float
    budget: float
    suggested_processes: int


class Job:
    """The arguments of one solve, checked on every process, and the library's objects for them."""

    def __init__(self, A: Any, b: Any, options: dict[str, Any], processes: Processes) -> None:
        self.processes, self.callbacks = processes, Callbacks()
        self.arguments = Arguments()
        with processes.together():
            if A is not None:
                self.arguments.add_operand("A", A, vectors=False)
            if b is not None:
                self.arguments.add_operand("b", b, vectors=True)
            if b is None and self.arguments.inputs:
                raise ValueError("b is missing: only a file can hold both A and the targets")
            options = with_numbered_columns(options, getattr(A, "columns", None))
            for keyword, value in ({"quiet": True} | with_shape_of_mask(options)).items():
                self.arguments.add_option(keyword, value)
            if any("\0" in word for word in self.arguments.words):
                raise ValueError("an option holds a null character")
            self.sources = {i.name: source_of(i, processes, self.callbacks) for i in self.arguments.inputs}
            self._require_same_rows()
        self._require_agreement()

    def _require_agreement(self) -> None:
        """Processes that were given different problems would wait for each other for ever."""

        def outline(given: Input, source: Source) -> str:
            if given.per_datum or type(given.value).__module__.startswith("petsc4py"):
                return f"{given.name} as {type(source).__name__} rows of shape {source.shape[1:]}"
            return f"{given.name} as a whole {type(source).__name__} of shape {source.shape}"

        own = {*self.arguments.words, *(outline(i, self.sources[i.name]) for i in self.arguments.inputs)}
        first, *others = self.processes.gather(own)
        for index, other in enumerate(others, 1):
            if other != first:
                has = ", ".join(sorted(other - first)) or "nothing"
                lacks = ", ".join(sorted(first - other)) or "nothing"
                message = f"process {index} was given {has}, where process 0 has {lacks}"
                raise ValueError(with_keywords(message))

    def _require_same_rows(self) -> None:
        """The program takes a file of m values in any shape. Arrays must match row by row."""
        given = {i.name: self.sources[i.name] for i in self.arguments.inputs if i.per_datum}
        rows = {
            name: source.shape[0] for name, source in given.items() if not isinstance(source, PetscMatrix)
        }
        for name, count in rows.items():
            matrix = "<holdout A>" if name.startswith("<holdout") else "<A>"
            if count != rows.get(matrix, count):
                raise ValueError(f"{name} has {count} rows, but {matrix} has {rows[matrix]}")

    def own_rows(self) -> slice | None:
        """Where this process's rows of b lie among all, if it has only some."""
        b = self.sources.get("<b>")
        if self.processes.count == 1 or not isinstance(b, Dense):
            return None
        first = sum(self.processes.gather(len(b.array))[: self.processes.index])
        return slice(first, first + len(b.array))

    def run(self, cleanup: ExitStack) -> Any:
        """The tikho_job, which lasts until the cleanup."""
        c, comm = library(), self.processes.handle
        names, inputs = Strings([*self.sources]), []
        for name, source in zip(names.items, self.sources.values(), strict=True):
            matrix = ffi.new("tikho_matrix **")
            cleanup.callback(c.tikho_matrix_destroy, matrix)
            self.processes.check(source.create(comm, matrix))
            inputs.append((name, matrix[0]))

        words, job = Strings(self.arguments.words), ffi.new("tikho_job **")
        cleanup.callback(lambda borrowed: c.tikho_binding_release(job[0]), (names, words))
        monitor = self.callbacks.wrap("tikho_monitor", lambda *_: int(c.TIKHO_CONTINUE), c.TIKHO_STOP)
        status = c.tikho_binding_solve(comm, len(words.items), words.array, len(inputs), inputs, monitor, job)
        if is_fault(status):
            cleanup.pop_all()  # what a fault leaves half built cannot be destroyed
        self.processes.check(status, self.callbacks)
        return job[0]


def plan_of(job: Any) -> Plan:
    plan = library().tikho_binding_plan(job)
    names = text(plan.method), text(plan.reason), text(plan.rule)
    return Plan(*names, plan.bytes, plan.budget, plan.suggested_processes)


def result_of(job: Job, finished: Any, out: str | os.PathLike[str] | None) -> Result:
    processes, own_rows = job.processes, job.own_rows()
    if out is None:
        run, report = copy_run(library().tikho_binding_run(finished), processes, own_rows), None
    else:
        with processes.together():
            run, report = read_run(Path(out), own_rows)
    if "<b>" in job.sources and job.sources["<b>"].shape[1:] == (1,):
        keep_target_axis(run)
    return Result(run, processes.comm if processes.count > 1 else None, report)


def keep_target_axis(run: Run) -> None:
    """For b of one column, so that A @ x - b does not broadcast."""
    for name, values in run.arrays.items():
        if values.ndim == 1 and name != "ensemble_std":
            run.arrays[name] = values[:, None]


def warn_of(result: Result) -> None:
    for warning in result.summary["warnings"]:
        of_accuracy = "converged" in warning["code"] or warning["code"] == "failed_check"
        category = ConvergenceWarning if of_accuracy and not result.converged else SolverWarning
        warnings.warn(f"{warning['code']}: {with_keywords(warning['text'])}", category, stacklevel=3)


@overload
def solve(
    A: Any = None, b: Any = None, *, comm: Any = None, dry_run: Literal[False] = False, **options: Any
) -> Result: ...
@overload
def solve(
    A: Any = None, b: Any = None, *, comm: Any = None, dry_run: Literal[True], **options: Any
) -> Plan: ...
def solve(
    A: Any = None, b: Any = None, *, comm: Any = None, dry_run: bool = False, **options: Any
) -> Result | Plan:
    """Minimises sum w (A x + c - b)^2 + alpha |L (x - x0)|^2 over a grid of alpha, and chooses the best.

    Parameters
    ----------
    A
        An array of any layout and real type, which is not copied; a SciPy sparse matrix; an operator
        with `shape`, `matvec` and `rmatvec`; a petsc4py Mat; or the path of a file.
    b
        A vector, a column for each target, or a path. It is left out for a table, with `target=`.
    comm
        An mpi4py communicator. Each process then gives its own rows of A, b and the weights, and the
        whole of anything that is about the unknowns. Without it, this process solves alone.
    dry_run
        Return the plan, and do not solve.
    **options
        Those of the program, with underscores: `alpha=[1, 0.1]`, `penalty="diff1"`, `shape=(256, 256)`,
        `lower=0`. Integers in `unpenalized` count from 0, as they index x.
        An array may stand for a file. `tikho.options()` lists them all.

    Raises
    ------
    ValueError
        For bad input, on every process.
    """
    job = Job(A, b, options | {"dry_run": dry_run}, Processes(comm))
    with lock, ExitStack() as cleanup:
        finished = job.run(cleanup)
        if dry_run:
            return plan_of(finished)
        result = result_of(job, finished, options.get("out"))
    if hasattr(A, "columns"):  # a DataFrame
        result._run.name_columns(A.columns, getattr(b, "columns", [getattr(b, "name", None)]))
    warn_of(result)
    return result
