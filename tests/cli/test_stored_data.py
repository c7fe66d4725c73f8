"""What release 0.1.0 wrote still opens: its work is used, and the results equal NumPy's."""

from __future__ import annotations

import argparse
import contextlib
import gzip
import os
import pty
import re
import shutil
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from conftest import Run, Tikho
from numpy.testing import assert_allclose
from numpy.typing import NDArray
from oracle import Problem, exact, precision, rounded
from scipy.optimize import nnls
from sklearn.linear_model import Ridge
from stored_cases import (
    CHECKPOINTS,
    FOLDERS,
    INPUTS,
    ITERATIONS,
    REDUCTIONS,
    STOPPED_STUDY,
    STORED,
    STUDY_ROWS,
    Checkpoint,
    write_inputs,
)

Array = NDArray[np.float64]

USABLE = REDUCTIONS | ITERATIONS
PHASES = ["reduce", "validate", "expand"]
PROGRESS = re.compile(rf"\d:\d\d ({'|'.join(PHASES)})(?: \[[# ]*\] (\d+)%)?(?:, iteration (\d+))?")


@dataclass(frozen=True)
class Reference:
    """The problem of a command, solved by LAPACK."""

    A: Array
    B: Array
    weights: Array
    prior: Array
    intercept: bool
    differences: int  # the order of the penalty

    @staticmethod
    def of(arguments: str) -> Reference:
        def read(file: str) -> Array:
            return INPUTS[file.removesuffix(".npy")]

        parser = argparse.ArgumentParser(allow_abbrev=False)
        for name in ("A", "B", "--weights", "--prior"):
            parser.add_argument(name, type=read)
        parser.add_argument("--intercept", action="store_true")
        parser.add_argument("--penalty", default="diff0")
        given = parser.parse_known_args(arguments.split())[0]
        m, n = given.A.shape
        weights = np.ones(m) if given.weights is None else given.weights
        prior = np.zeros(n) if given.prior is None else given.prior
        order = int(given.penalty.removeprefix("diff"))
        return Reference(given.A, given.B.reshape(m, -1), weights, prior, given.intercept, order)

    def mean(self, values: Array) -> Array:
        return np.asarray(self.intercept * np.average(values, axis=0, weights=self.weights))

    def weighted(self, values: Array) -> Array:
        return np.asarray(np.sqrt(self.weights)[:, None] * (values - self.mean(values)))

    def inverse(self, alpha: float, rank: int | None = None) -> Array:
        """The matrix that takes the weighted data to x - prior."""
        A = self.weighted(self.A)
        if self.differences:
            L = np.diff(np.eye(A.shape[1]), self.differences, axis=0)
            return np.asarray(np.linalg.pinv(np.vstack([A, np.sqrt(alpha) * L]), 1e-12)[:, : len(A)])
        U, sigma, Vt = np.linalg.svd(A, full_matrices=False)
        return np.asarray((Vt.T * sigma / (sigma**2 + alpha))[:, :rank] @ U[:, :rank].T)

    def solutions(self, alpha: float, rank: int | None = None) -> Array:
        prior = self.prior[:, None]
        return prior + self.inverse(alpha, rank) @ self.weighted(self.B - self.A @ prior)

    def predictions(self, alpha: float, rows: Array) -> Array:
        X = self.solutions(alpha)
        return rows @ X + self.mean(self.B - self.A @ X)

    def dof(self, alpha: float) -> float:
        return float(np.sum(self.inverse(alpha).T * self.weighted(self.A))) + self.intercept

    def cross_validation(self, alpha: float, folds: int) -> float:
        errors = self.B.copy()
        for held in np.array_split(np.arange(len(self.A)), folds):
            weights = self.weights.copy()
            weights[held] = 0
            errors[held] -= replace(self, weights=weights).predictions(alpha, self.A[held])
        return float(np.average(errors[:, 0] ** 2, weights=self.weights))


def assert_near(x: Array, expected: Array, tolerance: float = 1e-6) -> None:
    assert np.linalg.norm(x - expected) <= tolerance * np.linalg.norm(expected)


def assert_solves(run: Run, reference: Reference, tolerance: float = 1e-6) -> None:
    X = run.x.reshape(len(run.x), -1)
    for target, chosen in enumerate(run.summary["solutions"]):
        assert_near(X[:, target], reference.solutions(chosen["alpha"], chosen["rank"])[:, target], tolerance)


# Checkpoints.


def place_checkpoint(tikho: Tikho, name: str) -> Path:
    write_inputs(tikho.directory, CHECKPOINTS[name].arguments)
    path = tikho.directory / "run/checkpoint.tikho"
    path.parent.mkdir()
    path.write_bytes(gzip.decompress((STORED / f"checkpoints/{name}.tikho.gz").read_bytes()))
    return path


def resume_command(name: str) -> list[str]:
    return ["solve", *CHECKPOINTS[name].arguments.split(), "--out", "run", "--resume"]


def run_on_terminal(tikho: Tikho, *arguments: object, processes: int = 1) -> str:
    """What a terminal shows of the progress, which includes the first step of every phase."""
    screen, terminal = pty.openpty()
    shown = b""
    try:
        with open(terminal, "wb") as stderr:
            tikho(*arguments, processes=processes, stderr=stderr)
    finally:
        with contextlib.suppress(OSError):  # as a closed terminal ends
            while more := os.read(screen, 1 << 16):
                shown += more
        os.close(screen)
        print(shown.decode())  # for pytest's report of a failure
    return shown.decode()


def starts_from(case: Checkpoint, shown: str) -> bool:
    """Whether the first progress line is at least as far on as the stopped run was."""
    first = PROGRESS.search(shown)
    assert first, shown
    phase, percent, iteration = first.groups("0")
    if phase != case.phase:
        return PHASES.index(phase) > PHASES.index(case.phase)
    return int(percent) >= case.percent and int(iteration) >= case.iteration


def check_solutions(tikho: Tikho, run: Run, case: Checkpoint) -> None:
    reference = Reference.of(case.arguments)
    if "--lower 0" not in case.arguments:
        assert_solves(run, reference)
        return
    n = len(run.x)
    stack = np.vstack([reference.A, np.sqrt(run.solution["alpha"]) * np.eye(n)])
    expected = nnls(stack, np.r_[reference.B[:, 0], np.zeros(n)])[0]
    assert (expected == 0).any()
    assert_near(run.x, expected)


def check_choice(tikho: Tikho, run: Run, case: Checkpoint) -> None:
    """Probes that are continued must be the probes that were stored, or the traces come out wrong."""
    if "--select" not in case.arguments:
        return
    sampled, unbroken = "lsqr" in case.arguments, tikho.solve(*case.arguments.split())
    for ours, theirs in zip(run.summary["solutions"], unbroken.summary["solutions"], strict=True):
        assert ours["rank"] == theirs["rank"]
        assert ours["alpha"] == pytest.approx(theirs["alpha"], rel=1e-2 if sampled else 1e-4)
    if "gcv" not in case.arguments or run.solution["rank"] is not None:
        return
    dof = Reference.of(case.arguments).dof(run.solution["alpha"])
    deviation = np.sqrt(2 * dof / 31)  # bounds that of a trace from 31 probes
    assert run.solution["dof"] == pytest.approx(dof, abs=3 * deviation if sampled else 1e-8)
    assert run.solution["dof"] == pytest.approx(unbroken.solution["dof"], rel=1e-3)


def check_prediction_errors(tikho: Tikho, run: Run, case: Checkpoint) -> None:
    reference, sweep = Reference.of(case.arguments), run.table("sweep")
    if "--holdout" in case.arguments:
        errors = [reference.predictions(alpha, INPUTS["H"])[:, 0] - INPUTS["h"] for alpha in sweep.alpha]
        assert_allclose(sweep.holdout, np.mean(np.square(errors), axis=1), rtol=1e-5)
    elif "--shuffle" in case.arguments:  # the remaining folds must be dealt as the stored ones were
        assert_allclose(sweep.cv, tikho.solve(*case.arguments.split()).table("sweep").cv, rtol=1e-9)
    elif "--folds" in case.arguments:
        assert_allclose(sweep.cv, [reference.cross_validation(alpha, 5) for alpha in sweep.alpha], rtol=1e-3)


def check_error_bars(tikho: Tikho, run: Run, case: Checkpoint) -> None:
    if "--uncertainty" not in case.arguments:
        return
    A = Reference.of(case.arguments).A
    covariance = np.linalg.inv(A.T @ A + run.solution["alpha"] * np.eye(A.shape[1]))
    assert_near(run.array("x_std"), run.solution["noise_std"] * np.sqrt(covariance.diagonal()), 1e-4)
    assert_near(run.array("resolution"), np.diag(covariance @ A.T @ A), 1e-4)
    unbroken = tikho.solve(*case.arguments.replace("lsqr", "svd").split())
    assert_near(run.array("ensemble"), unbroken.array("ensemble"))


def check_saved_triplets(tikho: Tikho, run: Run, case: Checkpoint) -> None:
    if "--save-svd" not in case.arguments:
        return
    saved = Run(tikho.directory / "svd")
    assert_near(Reference.of(case.arguments).A @ saved.array("V"), saved.array("U") * saved.array("sigma"))


def check_results(tikho: Tikho, case: Checkpoint) -> None:
    for check in (
        check_solutions,
        check_choice,
        check_prediction_errors,
        check_error_bars,
        check_saved_triplets,
    ):
        check(tikho, Run(tikho.directory / "run"), case)


@pytest.mark.parametrize(
    ("name", "processes"),
    [(name, case.processes) for name, case in USABLE.items()]
    + [(name, 2 if case.processes == 1 else 3) for name, case in ITERATIONS.items()],
)
def test_checkpoint_resumes_where_it_stopped(tikho: Tikho, name: str, processes: int) -> None:
    place_checkpoint(tikho, name)
    assert starts_from(USABLE[name], run_on_terminal(tikho, *resume_command(name), processes=processes))
    check_results(tikho, USABLE[name])


@pytest.mark.parametrize("name", [name for name, case in USABLE.items() if case.phase == "reduce"])
def test_fresh_start_is_not_taken_for_a_resumed_one(tikho: Tikho, name: str) -> None:
    """Without this, the test of resuming might pass on a run that had ignored its checkpoint."""
    place_checkpoint(tikho, name).unlink()
    assert not starts_from(USABLE[name], run_on_terminal(tikho, *resume_command(name)))


@pytest.mark.parametrize("name", USABLE)
def test_checkpoint_is_read_to_its_last_word(tikho: Tikho, name: str) -> None:
    path = place_checkpoint(tikho, name)
    damaged = bytearray(path.read_bytes())
    damaged[-8] ^= 1
    path.write_bytes(damaged)
    assert "damaged" in tikho.refused(*resume_command(name), processes=USABLE[name].processes)


@pytest.mark.parametrize(
    ("name", "processes"), [("svd-whole", 1), ("gram-tall", 3), ("svd-folds", 2), ("svd-unfinished", 1)]
)
def test_reduction_that_cannot_be_used_is_done_again(tikho: Tikho, name: str, processes: int) -> None:
    place_checkpoint(tikho, name)
    tikho(*resume_command(name), processes=processes)
    check_results(tikho, CHECKPOINTS[name])


def test_held_out_scores_are_not_added_twice(tikho: Tikho) -> None:
    place_checkpoint(tikho, "holdout")
    assert "other inputs" in tikho.refused(*resume_command("holdout"), "--seed", 2)
    tikho(*resume_command("holdout"))
    reference = Reference.of(CHECKPOINTS["holdout"].arguments)
    errors = [reference.predictions(alpha, INPUTS["tiny_H"])[:, 0] - INPUTS["tiny_h"] for alpha in (1, 2)]
    scores = Run(tikho.directory / "run").table("sweep").holdout
    assert_allclose(scores, np.mean(np.square(errors), axis=1), rtol=1e-10)


def test_triplets_that_lost_small_columns_are_found_again(tikho: Tikho) -> None:
    place_checkpoint(tikho, "partial-uneven")
    tikho(*resume_command("partial-uneven"))
    A, b = INPUTS["timestamped"], INPUTS["timestamped_b"]
    with precision():
        problem = Problem(exact(A), exact(b[:, None]), exact(np.ones(40)), exact(np.zeros(24)))
        expected = rounded(problem.filtered(0, 5, None))[:, 0]
    assert_allclose(Run(tikho.directory / "run").x, expected, rtol=1e-6)


# Finished folders and studies.


def place_folder(tikho: Tikho, name: str, command: str) -> Run:
    write_inputs(tikho.directory, command)
    return Run(Path(shutil.copytree(STORED / name, tikho.directory / name)))


def contents(folder: Path) -> dict[str, bytes]:
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize("name", ["matrix-run", "table-run", "finished-study"])
def test_finished_work_is_recognised_and_left_alone(tikho: Tikho, name: str) -> None:
    folder, command = place_folder(tikho, name, FOLDERS[name]).folder, FOLDERS[name].split()
    for processes in (1, 2):
        assert "already finished" in tikho(*command, "--resume", processes=processes).stdout
    assert "other inputs" in tikho.refused(*command, "--resume", "--seed", 2)
    assert contents(folder) == contents(STORED / name)


def test_finished_run_notices_changed_data(tikho: Tikho) -> None:
    place_folder(tikho, "matrix-run", FOLDERS["matrix-run"])
    tikho.save(B=INPUTS["B"] + 1e-4 * np.eye(72, 2))
    assert "changed" in tikho.refused(*FOLDERS["matrix-run"].split(), "--resume")


def test_run_on_matrices_predicts(tikho: Tikho) -> None:
    run = place_folder(tikho, "matrix-run", "H.npy")
    tikho("predict", "matrix-run", "H.npy", "--out", "p.npy", processes=2)
    reference = Reference.of(FOLDERS["matrix-run"].removeprefix("solve"))
    for target, chosen in enumerate(run.summary["solutions"]):
        expected = reference.predictions(chosen["alpha"], INPUTS["H"])[:, target]
        assert_near(np.load(tikho.directory / "p.npy")[:, target], expected, 1e-10)


def test_run_on_a_table_predicts_by_column_names_and_levels(tikho: Tikho) -> None:
    place_folder(tikho, "table-run", FOLDERS["table-run"])
    table = pd.read_csv(tikho.directory / "table.csv")
    design = pd.get_dummies(table[["u", "v", "kind"]], drop_first=True).to_numpy(float)
    new = table.kind != "ash"  # the new rows lack the level that has no column
    table[new][["v", "kind", "u"]].to_csv(tikho.directory / "new.csv", index=False)
    tikho("predict", "table-run", "new.csv", "--out", "p.csv")
    expected = Ridge(alpha=0.5).fit(design, table.y).predict(design[new])
    assert_near(pd.read_csv(tikho.directory / "p.csv").y.to_numpy(), expected, 1e-10)


@pytest.mark.parametrize(
    ("name", "arguments", "processes"),
    [
        ("all-triplets", "square.npy square_b.npy --alpha 0.01", 1),
        ("all-triplets", "square.npy square_b.npy --rank 1:20 --select gcv", 3),
        ("leading-triplets", "A.npy B.npy --rank 5 --weights w.npy --intercept", 2),
    ],
)
def test_saved_triplets_serve_another_run(tikho: Tikho, name: str, arguments: str, processes: int) -> None:
    place_folder(tikho, name, arguments)
    run = tikho.solve(*arguments.split(), "--use-svd", name, processes=processes)
    assert_solves(run, Reference.of(arguments))
    stored = np.load(STORED / name / "sigma.npy")
    assert_allclose(run.table("spectrum").sigma, stored, rtol=1e-14)
    np.save(tikho.directory / name / "sigma.npy", 1.001 * stored)
    assert "SVD" in tikho.refused("solve", *arguments.split(), "--use-svd", name)


def test_generated_problem_is_what_its_command_still_gives(tikho: Tikho) -> None:
    stored = place_folder(tikho, "generated", "")
    run = tikho.solve("generated/A.npy", "generated/b.npy", "--truth", "generated/x_true.npy", "--alpha", 1)
    A, b = stored.array("A"), stored.array("b")
    assert_near(run.x, np.linalg.solve(A.T @ A + np.eye(16), A.T @ b), 1e-12)
    command = FOLDERS["generated"].split()
    assert "--overwrite" in tikho.refused(*command)
    tikho(*command, "--overwrite")
    for name in ("A", "b", "x_true"):
        assert_near(stored.array(name), np.load(STORED / f"generated/{name}.npy"), 1e-13)


@pytest.mark.parametrize("processes", [1, 2])
def test_stopped_study_keeps_its_rows_and_adds_the_rest(tikho: Tikho, processes: int) -> None:
    study = place_folder(tikho, "stopped-study", STOPPED_STUDY)
    early = study.table("bench.partial")
    tikho(*STOPPED_STUDY.split(), "--resume", processes=processes)
    table = study.table("bench")
    assert (len(early), list(table.case)) == (STUDY_ROWS, list(range(6)))
    measured = ["alpha", "error", "solve_seconds", "peak_memory_mb"]
    assert table[measured][:STUDY_ROWS].equals(early[measured])
    reference, truth = Reference.of("A.npy b.npy"), INPUTS["truth"]
    distances = [np.linalg.norm(reference.solutions(alpha)[:, 0] - truth) for alpha in table.alpha]
    assert_allclose(table.error * np.linalg.norm(truth), distances, rtol=1e-8)
