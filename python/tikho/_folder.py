"""Reading a run's folder."""

import csv
import json
import os
import re
from pathlib import Path
from typing import Any

import numpy as np

from tikho._result import Computed, Result
from tikho._run import TABLES, Run, Table

FORMAT_VERSIONS = 1, 2


def read_summary(folder: Path) -> dict[str, Any]:
    path = folder / "summary.json"
    if folder.is_dir() and not path.exists():
        raise ValueError(f"{folder} holds no finished run: it has no summary.json")
    summary = json.loads(path.read_bytes())
    version = summary.get("format_version") if isinstance(summary, dict) else None
    if version not in FORMAT_VERSIONS:
        raise ValueError(
            f"{path} has format version {version}, and this tikho reads up to {FORMAT_VERSIONS[-1]}"
        )
    return dict(summary)


def read_csv(path: Path) -> list[list[str]]:
    with path.open(newline="", encoding="utf-8", errors="surrogateescape") as file:
        return list(csv.reader(file))


def numbers(columns: dict[str, list[str]], names: list[str]) -> Table:
    return {name: np.array([float(value or "nan") for value in columns[name]]) for name in names}


def as_written(names: list[str]) -> list[str]:
    """A name that a spreadsheet would run as a formula has a quote before it in the file."""
    return [re.sub(r"^'(?=[-=+@\t\r])", "", name) for name in names]


def number_labels(groups: dict[str, list[str]]) -> list[str] | None:
    """If some label is text, replaces all by their numbers from 0, and gives the texts."""
    labels = groups.get("label", [])
    if all(re.fullmatch(r"-?[\d.]+(e[-+]\d+)?", label) for label in labels):
        return None
    numbered = {label: str(number) for number, label in enumerate(dict.fromkeys(labels))}
    groups["label"] = [numbered[label] for label in labels]
    return as_written([*numbered])


def read_run(folder: Path, own_rows: slice | None = None) -> tuple[Run, str | None]:
    """The run, and its report unless that was deleted. Only the files that the summary lists belong to it."""
    summary = read_summary(folder)
    files = summary["files"]

    def columns(name: str) -> dict[str, list[str]]:
        rows = read_csv(folder / name) if name in files else []
        return {heading: values for heading, *values in zip(*rows, strict=True)}

    names = [name for name, member in vars(Result).items() if isinstance(member, Computed)]
    arrays = {
        name: np.load(folder / f"{name}.npy", mmap_mode="r") for name in names if f"{name}.npy" in files
    }
    if own_rows and "residual" in arrays:
        arrays["residual"] = arrays["residual"][own_rows]
    sweep, targets, spectrum = columns("sweep.csv"), columns("targets.csv"), columns("spectrum.csv")
    groups = columns("groups.csv")
    group_names = number_labels(groups)
    run = Run(
        summary=summary,
        title=folder.name,
        # The path may be far larger than memory, so it stays on disk.
        arrays={name: values if name == "path" else np.array(values) for name, values in arrays.items()},
        sweep=numbers(sweep, [*sweep]),
        targets=numbers(targets, [name for name in targets if name != "name"]),
        spectrum=numbers(spectrum, ["sigma", "beta", "filter"] if spectrum else []),
        ritz="ritz" in spectrum.get("kind", ()),
        groups=numbers(groups, [*groups]),
        tables={name: numbers(table, [*table]) for name in TABLES if (table := columns(f"{name}.csv"))},
        group_names=group_names,
        target_names=as_written(targets["name"]) if "name" in targets else None,
        first_row=own_rows.start if own_rows else None,
    )
    if "coefficients.csv" in files:
        run.column_names = as_written(
            [row[0] for row in read_csv(folder / "coefficients.csv")[-summary["n"] :]]
        )
    report = folder / "report.html"
    return run, report.read_text(encoding="utf-8") if report.exists() else None


def load(folder: str | os.PathLike[str]) -> Result:
    """Opens a finished run, whether the program or `Result.save` wrote it."""
    run, report = read_run(Path(folder))
    return Result(run, None, report)
