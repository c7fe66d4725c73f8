"""Fixtures that run the program, and Python scripts in processes of their own.

`tikho` must be importable. TIKHO_PROGRAM names the program, TIKHO_MPIEXEC its launcher, and
TIKHO_TEST_DATA the public data.
"""

import os
import shlex
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest

TIMEOUT = 240
ROOT = Path(__file__).parents[2]


def launch(command, processes=1, **options):
    """What a command prints. Unlike subprocess, `timeout` ends a launcher's processes too."""
    launcher = (
        [*shlex.split(os.environ.get("TIKHO_MPIEXEC", "mpirun")), "-n", processes] if processes > 1 else []
    )
    words = [str(word) for word in ("timeout", TIMEOUT, *launcher, *command)]
    done = subprocess.run(words, stdin=subprocess.DEVNULL, capture_output=True, text=True, **options)
    assert done.returncode == 0, f"{done.stdout}\n{done.stderr}"
    assert "PETSC ERROR" not in done.stderr
    return done.stdout


def program(*arguments, processes=1):
    return launch([os.environ["TIKHO_PROGRAM"], *arguments], processes)


def script(source, processes=1, **options):
    return launch([sys.executable, "-c", textwrap.dedent(source)], processes, **options)


def regression(m=60, n=12, targets=None, seed=0):
    random = np.random.default_rng(seed)
    A = random.standard_normal((m, n)) * np.geomspace(1, 0.01, n)
    x = random.standard_normal((n, targets) if targets else n)
    return A, A @ x + 0.05 * random.standard_normal((m, *x.shape[1:]))


def ridge(A, b, alpha, L=None):
    """By NumPy's least squares on the stacked problem."""
    L = np.eye(A.shape[1]) if L is None else L
    zeros = np.zeros((len(L), *b.shape[1:]))
    return np.linalg.lstsq(np.vstack([A, np.sqrt(alpha) * L]), np.concatenate([b, zeros]), rcond=None)[0]


def assert_close(actual, expected, tolerance=1e-10):
    assert np.shape(actual) == np.shape(expected)
    assert np.linalg.norm(np.subtract(actual, expected)) <= tolerance * np.linalg.norm(expected)


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def data():
    folder = os.environ.get("TIKHO_TEST_DATA", "")
    if not os.path.isdir(folder):
        pytest.skip("TIKHO_TEST_DATA does not name the public data")
    return Path(folder)
