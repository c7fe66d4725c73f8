"""Checks of the readers, gathered so that one MPI job serves many files."""

from __future__ import annotations

import json
import os
import shlex
import subprocess
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io
import scipy.sparse


def same(actual: Any, expected: Any) -> bool:
    """Bit for bit, with a vector as a column and trailing axes flattened."""
    if scipy.sparse.issparse(expected):
        return actual.shape == expected.shape and not (actual.tocsr() != expected.tocsr()).nnz
    expected = np.atleast_1d(np.asarray(expected, dtype=float))
    return np.array_equal(actual, expected.reshape(len(expected), -1), equal_nan=True)


@dataclass
class Batch:
    folder: Path
    jobs: list[dict[str, Any]] = field(default_factory=list)
    checks: list[Callable[[dict[str, Any]], bool]] = field(default_factory=list)
    libraries: dict[bytes, bool] = field(default_factory=dict)

    def path(self, name: str) -> Path:
        """A fresh path that ends in the name."""
        return self.folder / f"{len(self.jobs)}-{name}"

    def write(self, name: str, contents: str | bytes) -> Path:
        self.path(name).write_bytes(contents.encode() if isinstance(contents, str) else contents)
        return self.path(name)

    def add(self, name: object, check: Callable[[dict[str, Any]], bool], **options: Any) -> None:
        plain = {key: str(value) if isinstance(value, Path) else value for key, value in options.items()}
        self.jobs.append({"name": str(name), **plain})
        self.checks.append(check)

    def reads(
        self, name: object, A: Any, B: Any = None, tells: dict[str, Any] | None = None, **options: Any
    ) -> None:
        """The file must give these matrices, a probe their size, and the result what it `tells`."""

        def check(got: dict[str, Any]) -> bool:
            if "refusal" in got or not same(got["A"], A) or (B is not None and not same(got["B"], B)):
                return False
            told = (v in got[k] if k == "notes" else v == got[k] for k, v in (tells or {}).items())
            return all(told) and ("predict" in options or got["size"] == list(got["A"].shape))

        self.add(name, check, **options)

    def refuses(self, name: object, *words: str, **options: Any) -> None:
        """The refusal must hold the words, and name the file."""
        file = str(options.get("predict", name)).split(":")[0].split("*")[0]
        self.add(name, lambda got: all(word in got.get("refusal", "") for word in (file, *words)), **options)

    def results(self, processes: int) -> list[dict[str, Any]]:
        out = self.folder / f"on{processes}-{len(self.jobs)}"
        out.mkdir()
        (out / "jobs.json").write_text(json.dumps(self.jobs))
        program = Path(os.environ["TIKHO_PROGRAM"]).resolve().parent / "tests" / "convert_files"
        launcher = [*shlex.split(os.environ.get("TIKHO_MPIEXEC", "mpirun")), "-n", str(processes)]
        subprocess.run([*launcher, program, out], stdin=subprocess.DEVNULL, check=True, timeout=400)
        results: list[dict[str, Any]] = json.loads((out / "results.json").read_text(encoding="utf-8"))
        for path in out.glob("*.[AB].*"):
            index, role, extension = path.name.split(".")
            if "refusal" not in results[int(index)]:
                results[int(index)][role] = np.load(path) if extension == "npy" else scipy.io.mmread(path)
        return results

    def verify(self, *process_counts: int) -> None:
        failures = [
            f"on {processes}: {job}: {str(got)[:500]}"
            for processes in process_counts
            for job, check, got in zip(self.jobs, self.checks, self.results(processes), strict=True)
            if not check(got)
        ]
        assert not failures, "\n".join(failures)

    def built_in(self, start: bytes) -> bool:
        """Whether the optional library is there that reads files which start so."""
        if start not in self.libraries:
            trial = Batch(self.folder / f"trial{len(start)}")
            trial.folder.mkdir()
            trial.refuses(trial.write("trial", start))
            self.libraries[start] = "built without" not in trial.results(1)[0]["refusal"]
        return self.libraries[start]

    def has_hdf5(self) -> bool:
        return self.built_in(b"\x89HDF\r\n\x1a\n")

    def has_netcdf(self) -> bool:
        return self.built_in(b"CDF\1")

    def has_matio(self) -> bool:
        return self.built_in(bytes(126) + b"IM")
