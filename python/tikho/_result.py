"""What a solve gives: a plain value, with the same contents as a run's folder."""

import html
import os
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self, overload

import numpy as np

from tikho._ffi import ffi
from tikho._library import library, lock
from tikho._processes import Processes
from tikho._run import Array, PackedRun, Run, Table


class Computed:
    """An array that only some runs have."""

    def __init__(self, needs: str) -> None:
        self.needs = needs

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    @overload
    def __get__(self, result: None, owner: type) -> Self: ...
    @overload
    def __get__(self, result: "Result", owner: type) -> Array: ...
    def __get__(self, result: "Result | None", owner: type) -> Self | Array:
        if result is None:
            return self
        if self.name not in result._run.arrays:
            raise AttributeError(f"this result has no {self.name}, which needs {self.needs}")
        return result._run.arrays[self.name]


CHOICE = 'a choice, and select="none" makes none'


@dataclass(eq=False, repr=False)
class Result:
    """The chosen solution, and the sweep that it was chosen from.

    If b has one axis, so have x and the like, and alpha and the like are numbers. Otherwise they have a
    column or an entry for each target. Under MPI each process has the residual of the rows that it gave,
    and all of the rest.
    """

    _run: Run
    _comm: Any  # of the processes that hold it together; None for one
    _report: str | None  # if it has been written

    x = Computed(CHOICE)
    residual = Computed(CHOICE)
    """b - A x - c, unweighted."""
    covariates = Computed("covariates=, and a choice")
    """The coefficient of each column of Z."""
    x_std = Computed("uncertainty=True")
    resolution = Computed("uncertainty=True")
    x_std_error = Computed("error bars from random probes")
    resolution_error = Computed("error bars from random probes")
    recovered = Computed("recover=")
    ensemble = Computed("ensemble=")
    """A row for each refit of the first target."""
    ensemble_std = Computed("ensemble=")
    alphas = Computed("column_groups=")
    """A row for each group of columns, by ascending label."""
    path = Computed("save_path=True")
    """A row of x for each row of the sweep."""

    @property
    def summary(self) -> dict[str, Any]:
        """As in summary.json."""
        return self._run.summary

    @property
    def sweep(self) -> Table:
        """The columns of sweep.csv: a row for each target and grid point. pandas.DataFrame takes it."""
        return self._run.sweep

    @property
    def targets(self) -> Table:
        """The columns of targets.csv: a row for each target's choice."""
        return self._run.targets

    @property
    def spectrum(self) -> Table:
        """`sigma`, `beta` and `filter` for the first target, where the method has them."""
        return self._run.spectrum

    @property
    def groups(self) -> Table:
        """The columns of groups.csv: a row for each target and group of rows. Empty without `row_groups=`."""
        groups, names = self._run.groups, self._run.group_names
        return groups | {"label": np.array(names)[groups["label"].astype(int)]} if names else groups

    @property
    def variances(self) -> Table:
        """The columns of variances.csv. Empty unless `select="reml"` meets weights that are chosen."""
        return self._run.tables.get("variances", {})

    @property
    def score_map(self) -> Table:
        """The columns of score_map.csv. Empty unless a penalty's weight is swept."""
        return self._run.tables.get("score_map", {})

    @property
    def penalty_weights(self) -> Array | None:
        """Of all the penalty's terms, if any was chosen or swept. They are the same for every target."""
        weights = self.summary["solutions"][0].get("penalty_weights") if self.targets else None
        return None if weights is None else np.array(weights)

    @property
    def column_names(self) -> list[str] | None:
        """Of a table or a DataFrame."""
        return self._run.column_names

    def _chosen(self, name: str) -> float | Array:
        return float(self.targets[name][0]) if self.x.ndim == 1 else self.targets[name]

    @property
    def alpha(self) -> float | Array:
        return self._chosen("alpha")

    @property
    def rank(self) -> float | Array:
        """The truncation rank, or NaN without a truncation."""
        return self._chosen("rank")

    @property
    def intercept(self) -> float | Array:
        """0 if none was fitted."""
        return self._chosen("intercept") if self.summary["intercept"] else 0 * self.alpha

    @property
    def dof(self) -> float | Array:
        return self._chosen("dof")

    @property
    def noise_std(self) -> float | Array:
        return self._chosen("noise_std")

    @property
    def chi_squared(self) -> float | Array:
        """For each degree of freedom; NaN unless the noise was stated."""
        return self._chosen("chi_squared") if "chi_squared" in self.targets else np.nan * self.alpha

    @property
    def noise_correlation(self) -> float | Array:
        """Between the noise of neighbouring rows; NaN unless it was estimated."""
        estimated = "noise_correlation" in self.targets
        return self._chosen("noise_correlation") if estimated else np.nan * self.alpha

    @property
    def converged(self) -> bool:
        """Whether every solution passed the final check."""
        return bool(self.summary.get("converged", np.all(self.targets.get("converged", 1))))

    def save(
        self, folder: str | os.PathLike[str], *, overwrite: bool = False, format: str | None = None
    ) -> None:
        """Writes the folder that the program would have. Under MPI, every process calls it.

        `format` asks for a second copy of x, as mtx, csv, petsc or hdf5.
        """
        processes = Processes(self._comm)
        packed = PackedRun(self._run, processes)
        report, extra = (ffi.NULL if t is None else t.encode() for t in (self._report, format))
        with lock:
            arguments = processes.handle, packed.run, report, os.fsencode(folder), extra, overwrite
            processes.check(library().tikho_binding_save(*arguments))

    def report(self) -> str:
        """The report, as one HTML page. Under MPI, every process calls it."""
        if self._report is not None:
            return self._report
        processes = Processes(self._comm)
        packed = PackedRun(self._run, processes)
        with lock, TemporaryDirectory() as folder:
            path = Path(folder, "report.html")
            processes.check(library().tikho_binding_report(processes.handle, packed.run, bytes(path)))
            page = path.read_text(encoding="utf-8") if processes.index == 0 else None
        return str(processes.gather(page)[0])

    def _repr_html_(self) -> str | None:
        """A notebook shows the report in a frame, whose scripts cannot reach the notebook."""
        if self._comm is not None:
            return None
        style = "width: 100%; height: 900px; border: 0"
        return (
            f'<iframe sandbox="allow-scripts" style="{style}" srcdoc="{html.escape(self.report())}"></iframe>'
        )

    def __repr__(self) -> str:
        s = self.summary
        choice = ""
        if self.targets:
            names = [name for name in ("alpha", "rank", "steps") if not np.isnan(self.targets[name][0])]
            shown = ", ".join(f"{name} {self.targets[name][0]:.4g}" for name in names)
            choice = f", {s['targets']} targets" if s["targets"] > 1 else f", {shown}"
        warning = "" if self.converged else ", NOT CONVERGED"
        return f"<tikho.Result: {s['m']} x {s['n']}{choice}, method {s['method']}, rule {s['rule']}{warning}>"
