"""A finished run in NumPy's arrays, copied out of the library's structs and put back into them."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tikho._ffi import ffi
from tikho._library import Strings, library, text
from tikho._matrices import pointer
from tikho._processes import Processes

Array = NDArray[np.float64]
Table = dict[str, Array]

POINT = ("alpha", "rank", "steps")
OF_RUN = ("truth", "path", "mask")  # the other arrays are tikho_result's
BY_ROWS = ("ensemble", "path")  # the library has a column for each solution, and the files a row
TABLES = ("variances", "score_map")  # each is a tikho_table, and a CSV file


@dataclass
class Run:
    """The tables have the columns of the CSV files, with NaN where a value does not apply."""

    summary: dict[str, Any]
    title: str
    arrays: dict[str, Array]
    sweep: Table
    targets: Table
    spectrum: Table
    ritz: bool
    history: Table = field(default_factory=dict)
    groups: Table = field(default_factory=dict)
    tables: dict[str, Table] = field(default_factory=dict)  # those of TABLES that it has
    group_names: list[str] | None = None  # if the groups' labels stand for texts, from 0
    column_names: list[str] | None = None
    target_names: list[str] | None = None
    first_row: int | None = None  # of this process's residual, unless that is whole

    def name_columns(self, columns: Iterable[Any], targets: Iterable[Any]) -> None:
        """Targets without names go by their numbers."""
        self.column_names = [str(name) for name in columns]
        names = [str(name) for name in targets if name is not None]
        self.target_names = names or [str(target) for target in range(self.summary["targets"])]


@cache
def array_names() -> list[str]:
    fields = ffi.typeof("tikho_result").fields
    return [name for name, member in fields if member.type is ffi.typeof("tikho_array")]


def number_fields(c_type: Any, start: int = 0) -> dict[str, tuple[str, int]]:
    """The type and the offset of each double, int64_t and bool in a struct, and in the structs inside it."""
    types = {"double": "f8", "int64_t": "i8", "_Bool": "?"}
    found: dict[str, tuple[str, int]] = {}
    for name, member in c_type.fields:
        if member.type.kind == "struct":
            found |= number_fields(member.type, start + member.offset)
        elif member.type.cname in types:
            found[name] = types[member.type.cname], start + member.offset
    return found


@cache
def record_type(struct: str) -> np.dtype[np.void]:
    fields = number_fields(ffi.typeof(struct))
    formats, offsets = zip(*fields.values(), strict=True)
    return np.dtype(
        {"names": [*fields], "formats": formats, "offsets": offsets, "itemsize": ffi.sizeof(struct)}
    )


def copy_doubles(values: Any, count: int) -> Array:
    return (
        np.frombuffer(ffi.buffer(values, 8 * count), np.float64).copy() if values else np.full(count, np.nan)
    )


def copy_structs(struct: str, structs: Any, count: int) -> Table:
    records = np.frombuffer(ffi.buffer(structs, count * ffi.sizeof(struct)), record_type(struct))
    table = {name: records[name].astype(np.float64) for name in records.dtype.names or ()}
    for name in table.keys() & POINT[1:]:
        table[name][table[name] == library().TIKHO_UNSET] = np.nan
    return table


def copy_sweep(result: Any) -> Table:
    targets, points = result.swept_targets, result.point_count
    sweep = {"target": np.repeat(np.arange(float(targets)), points)}
    for name, values in copy_structs("tikho_point", result.points, points).items():
        sweep[name] = np.tile(values, targets)
    for column in result.columns[0 : result.column_count]:
        sweep[text(column.name)] = copy_doubles(column.values, targets * points)
    return sweep


def copy_targets(result: Any) -> Table:
    if not result.choices:
        return {}
    table = copy_structs("tikho_choice", result.choices, result.targets)
    for name in "chi_squared", "noise_correlation":
        if np.isnan(table[name]).all():
            del table[name]
    return {"target": np.arange(float(result.targets))} | table


def copy_series(series: Any, *names: str) -> Table:
    return {name: copy_doubles(getattr(series, name), series.count) for name in names if series.count}


def copy_names(names: Any, count: int) -> list[str] | None:
    return [text(name) for name in names[0:count]] if names else None


def copy_table(table: Any) -> Table:
    values = copy_doubles(table.values, table.rows * table.columns).reshape(table.rows, -1)
    return dict(zip(copy_names(table.names, table.columns) or [], values.T, strict=True))


def copy_run(run: Any, processes: Processes, own_rows: slice | None) -> Run:
    """Collective. The arrays get the shapes that they have in files."""
    result, arrays = run.result, {}
    for name in (*array_names(), *OF_RUN):
        source = ffi.addressof((run if name in OF_RUN else result)[0], name)
        if not source.columns:
            continue
        rows = own_rows if name == "residual" and own_rows else slice(0, source.rows)
        values = np.empty((rows.stop - rows.start, source.columns))
        place = pointer(values, "double *")
        processes.check(library().tikho_array_fetch(processes.handle, source, rows.start, len(values), place))
        arrays[name] = values.T if name in BY_ROWS else values[:, 0] if source.columns == 1 else values
    return Run(
        summary=json.loads(ffi.string(run.summary)),
        title=text(run.title),
        arrays=arrays,
        sweep=copy_sweep(result),
        targets=copy_targets(result),
        spectrum=copy_series(result.spectrum, "sigma", "beta", "filter"),
        ritz=result.spectrum.ritz,
        history=copy_series(result.history, "iteration", "error"),
        groups=copy_structs("tikho_group", result.groups, result.group_count) if result.group_count else {},
        tables={name: copy_table(table) for name in TABLES if (table := getattr(result, name)).rows},
        group_names=copy_names(run.group_names, result.group_count // result.swept_targets),
        column_names=copy_names(run.column_names, result.n),
        target_names=copy_names(run.target_names, result.targets),
        first_row=own_rows.start if own_rows else None,
    )


class PackedRun:
    """`run` is a tikho_run to write from, which lasts as long as this object."""

    def __init__(self, source: Run, processes: Processes) -> None:
        self._alive: list[Any] = []
        self._source, self._processes = source, processes
        arrays = {name: self._array(name, values) for name, values in source.arrays.items()}
        extras = {name: arrays.pop(name) for name in OF_RUN if name in arrays}
        result = {name: source.summary[name] for name in ("m", "n", "targets", "iterations")}
        result |= arrays | self._sweep(source.sweep)
        result["choices"] = self._structs("tikho_choice", source.targets) if source.targets else ffi.NULL
        result["spectrum"] = self._series(source.spectrum) | {"ritz": source.ritz}
        result["history"] = self._series(source.history)
        if source.groups:
            result["group_count"] = len(source.groups["label"])
            result["groups"] = self._structs("tikho_group", source.groups)
        result |= {name: self._table(table) for name, table in source.tables.items()}
        members = {
            "summary": self._strings([json.dumps(source.summary)])[0],
            "title": self._strings([source.title])[0],
            "result": self._keep(ffi.new("tikho_result *", result)),
            "group_names": self._strings(source.group_names),
            "column_names": self._strings(source.column_names),
            "target_names": self._strings(source.target_names),
        }
        self.run = ffi.new("tikho_run *", members | extras)

    def _keep(self, value: Any) -> Any:
        self._alive.append(value)
        return value

    def _strings(self, strings: list[str] | None) -> Any:
        return self._keep(Strings(strings)).array if strings else ffi.NULL

    def _doubles(self, values: Array) -> Any:
        return pointer(self._keep(np.ascontiguousarray(values, np.float64)), "double *")

    def _series(self, table: Table) -> dict[str, Any]:
        count = max(map(len, table.values()), default=0)
        known = {name: values for name, values in table.items() if name != "filter" or self._source.targets}
        return {"count": count} | {name: self._doubles(values) for name, values in known.items()}

    def _table(self, table: Table) -> dict[str, Any]:
        values = np.column_stack([*table.values()])
        sizes = {"rows": len(values), "columns": len(table)}
        return sizes | {"names": self._strings([*table]), "values": self._doubles(values)}

    def _structs(self, struct: str, table: Table) -> Any:
        records = np.zeros(max(map(len, table.values())), record_type(struct))
        for name in records.dtype.names or ():
            values = table.get(name, np.nan)  # some columns are left out where they do not apply
            records[name] = np.nan_to_num(values, nan=library().TIKHO_UNSET) if name in POINT[1:] else values
        return pointer(self._keep(records), f"{struct} *")

    def _sweep(self, sweep: Table) -> dict[str, Any]:
        targets = int(sweep["target"][-1]) + 1
        points = len(sweep["target"]) // targets
        names = [name for name in sweep if name not in ("target", *POINT)]
        columns = [(self._strings([name])[0], self._doubles(sweep[name])) for name in names]
        return {
            "swept_targets": targets,
            "point_count": points,
            "points": self._structs("tikho_point", {name: sweep[name][:points] for name in POINT}),
            "column_count": len(columns),
            "columns": self._keep(ffi.new("tikho_column[]", columns)),
        }

    def _array(self, name: str, values: Array) -> dict[str, Any]:
        values = values.T if name in BY_ROWS else values[:, None] if values.ndim == 1 else values
        if name == "residual" and self._source.first_row is not None:
            rows, first = self._source.summary["m"], self._source.first_row
        else:
            own = self._processes.share(len(values))
            rows, first, values = len(values), own.start, values[own]
        sizes = {"rows": rows, "columns": values.shape[1], "first": first, "count": len(values)}
        return sizes | {"values": self._doubles(values)}
