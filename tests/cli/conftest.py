"""Fixtures that run the program as a user does, and read what it writes.

TIKHO_PROGRAM names the program, TIKHO_MPIEXEC its launcher, and TIKHO_TEST_DATA the public data.
"""

from __future__ import annotations

import json
import os
import re
import shlex
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pytest
from numpy.typing import ArrayLike, NDArray

TIMEOUT = 240

# After any status but 0, Open MPI's launcher would otherwise wait two seconds for processes that have gone.
os.environ.setdefault("OMPI_MCA_odls_base_sigkill_timeout", "0")

# PETSc then lists, on standard output, whatever was not freed.
os.environ.setdefault("PETSC_OPTIONS", "-malloc_dump")
LEAK = re.compile(r"^\[ *\d+\] *\d+ bytes", re.MULTILINE)


@dataclass
class Run:
    """A run's folder, and what the program printed while it made it."""

    folder: Path
    stdout: str = ""

    @property
    def summary(self) -> Any:
        return json.loads((self.folder / "summary.json").read_text())

    @property
    def solution(self) -> Any:
        """The first target's entry in the summary."""
        return self.summary["solutions"][0]

    @property
    def warnings(self) -> list[str]:
        return [warning["code"] for warning in self.summary["warnings"]]

    @property
    def x(self) -> NDArray[np.float64]:
        return self.array("x")

    def array(self, name: str) -> NDArray[np.float64]:
        return np.asarray(np.load(self.folder / f"{name}.npy"))

    def table(self, name: str) -> pd.DataFrame:
        return pd.read_csv(self.folder / f"{name}.csv", float_precision="round_trip")


class Tikho:
    """Runs the program in a directory of its own. One process runs without the launcher."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.runs = 0

    @staticmethod
    def command(*arguments: object, processes: int = 1) -> list[str]:
        launcher = [*shlex.split(os.environ.get("TIKHO_MPIEXEC", "mpirun")), "-n", str(processes)]
        program = [os.path.abspath(os.environ["TIKHO_PROGRAM"]), *map(str, arguments)]
        return program if processes == 1 else launcher + program

    def start(self, *arguments: object, processes: int = 1, **popen: Any) -> subprocess.Popen[str]:
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        command = self.command(*arguments, processes=processes)
        return subprocess.Popen(command, cwd=self.directory, text=True, **{**streams, **popen})

    def finish(
        self, *arguments: object, processes: int = 1, **popen: Any
    ) -> subprocess.CompletedProcess[str]:
        """Runs to the end, whatever the exit status."""
        with self.start(*arguments, processes=processes, **popen) as job:
            try:
                stdout, stderr = job.communicate(timeout=TIMEOUT)
            except subprocess.TimeoutExpired:
                job.terminate()  # a launcher then ends its processes; killed, it would leave them
                try:
                    job.wait(timeout=10)
                finally:
                    job.kill()
                raise
        return subprocess.CompletedProcess(job.args, job.returncode, stdout, stderr)

    def __call__(
        self, *arguments: object, processes: int = 1, status: int = 0, **popen: Any
    ) -> subprocess.CompletedProcess[str]:
        """Runs to the end, and checks the exit status and for leaks."""
        done = self.finish(*arguments, processes=processes, **popen)
        assert done.returncode == status, (
            f"{done.args!r} gave {done.returncode}\n{done.stdout}\n{done.stderr}"
        )
        assert not LEAK.search(done.stdout), done.stdout
        return done

    def solve(self, *arguments: object, processes: int = 1, status: int = 0) -> Run:
        """`tikho solve` into a fresh folder."""
        self.runs += 1
        folder = self.directory / f"run{self.runs}"
        done = self("solve", "--out", folder, *arguments, processes=processes, status=status)
        return Run(folder, done.stdout)

    def refused(self, *arguments: object, processes: int = 1, **popen: Any) -> str:
        """The one message of a command that must end with status 2."""
        stderr = self(*arguments, processes=processes, status=2, **popen).stderr
        messages = [line for line in stderr.splitlines() if line.startswith("tikho: ")]
        assert len(messages) == 1, stderr
        assert "PETSC ERROR" not in stderr
        return messages[0]

    def save(self, **arrays: ArrayLike) -> list[Path]:
        """Writes each array as NAME.npy, and gives the paths in order."""
        for name, values in arrays.items():
            np.save(self.directory / f"{name}.npy", np.asarray(values, dtype=float))
        return [self.directory / f"{name}.npy" for name in arrays]


@pytest.fixture
def tikho(tmp_path: Path) -> Tikho:
    return Tikho(tmp_path)


@pytest.fixture
def data() -> Path:
    folder = os.environ.get("TIKHO_TEST_DATA", "")
    if not os.path.isdir(folder):
        pytest.skip("TIKHO_TEST_DATA does not name the public data")
    return Path(folder).resolve()
