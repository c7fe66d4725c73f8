"""--resume tells changed inputs from the same ones, and a run's surroundings do not change its answer."""

from __future__ import annotations

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from conftest import Run, Tikho
from numpy.testing import assert_allclose

RESUME = ["--out", "run", "--resume"]
INPUTS = [
    *("A.npy", "b.npy", "--weights", "w.npy", "--penalty", "L.npy", "--prior", "prior.npy"),
    *("--lower", "lower.npy", "--holdout", "H.npy", "h.npy"),
]


def save_inputs(tikho: Tikho) -> None:
    normal = np.random.default_rng(1).normal
    tikho.save(A=normal(size=(20, 4)), b=normal(size=20), w=1 + normal(size=20) ** 2, L=normal(size=(3, 4)))
    tikho.save(prior=normal(size=4), lower=np.full(4, -50), H=normal(size=(6, 4)), h=normal(size=6))


def change_last_value(path: Path, step: float | None = None) -> bytes:
    """Moves one value, by default by one bit, keeping the file's size and date. Gives its old contents."""
    before, status, values = path.read_bytes(), path.stat(), np.load(path)
    values.flat[-1] = np.nextafter(values.flat[-1], np.inf) if step is None else values.flat[-1] + step
    np.save(path, values)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert path.stat().st_size == status.st_size
    return before


def remove_input_hash(folder: Path) -> None:
    summary = Run(folder).summary
    del summary["inputs"], summary["converged"]
    (folder / "summary.json").write_text(json.dumps(summary))


def leave_checkpoint(tikho: Tikho, *arguments: object, processes: int = 1) -> None:
    """Runs a command that puts its own triplets where x.npy belongs, so that its last checkpoint stays."""
    blocked = [*arguments, "--save-svd", "run/x.npy", "--checkpoint-every", 0]
    assert "in the way" in tikho.refused(*blocked, processes=processes)
    shutil.rmtree(tikho.directory / "run/x.npy")
    assert os.listdir(tikho.directory / "run") == ["checkpoint.tikho"]


def test_finished_run_notices_one_bit_in_any_input(tikho: Tikho) -> None:
    save_inputs(tikho)
    tikho("solve", *INPUTS, *RESUME)
    for path in sorted(tikho.directory.glob("*.npy")):
        before = change_last_value(path)
        assert "changed" in tikho.refused("solve", *INPUTS, *RESUME), path
        path.unlink()
        path.write_bytes(before)
    assert "already finished" in tikho("solve", *INPUTS, *RESUME, processes=3).stdout


def test_shards_are_compared_by_their_rows_whether_stored_or_streamed(tikho: Tikho) -> None:
    A = np.random.default_rng(2).random((40_000, 60))
    tikho.save(part1=A[:100], part2=A[100:], b=A.sum(axis=1))
    command = ["solve", "part*.npy", "b.npy", "--alpha", 1, *RESUME]
    assert "streamed" in tikho(*command, "--memory", "15M", "--dry-run").stdout
    tikho(*command, "--memory", "15M")
    tikho.save(part1=A[:300], part2=A[300:])
    assert "already finished" in tikho(*command, processes=2).stdout
    tikho.save(part1=A[300:], part2=A[:300])
    assert "changed" in tikho.refused(*command, "--memory", "15M")


def test_renamed_column_of_a_table_is_a_change(tikho: Tikho) -> None:
    rows, command = "1,2,3\n2,1,4\n5,3,1\n4,4,4\n", ["solve", "t.csv", "--target", "y", "--alpha", 1, *RESUME]
    (tikho.directory / "t.csv").write_text("u,v,y\n" + rows)
    tikho(*command)
    (tikho.directory / "t.csv").write_text("v,u,y\n" + rows)
    assert "changed" in tikho.refused(*command)


def test_resume_notices_changed_triplets_and_triplets_of_changed_inputs(tikho: Tikho) -> None:
    save_inputs(tikho)
    saving = ["solve", "A.npy", "b.npy", "--alpha", 1, "--save-svd", "svd", "--resume"]
    using = ["solve", "A.npy", "b.npy", "--use-svd", "svd", *RESUME]
    for command in ([*saving, "--out", "first"], using):
        tikho(*command)
        assert "already finished" in tikho(*command).stdout
    change_last_value(tikho.directory / "svd/V.npy")
    assert "changed" in tikho.refused(*using)
    change_last_value(tikho.directory / "A.npy", 1)
    assert "svd holds finished results of other inputs" in tikho.refused(*saving, "--out", "second")


def test_study_notices_changed_files(tikho: Tikho) -> None:
    save_inputs(tikho)
    command = ["bench", "A.npy", "b.npy", "--select", "gcv,loo", *RESUME]
    tikho(*command)
    assert "already finished" in tikho(*command, processes=2).stdout
    change_last_value(tikho.directory / "b.npy")
    assert "changed" in tikho.refused(*command)


def test_unconverged_run_keeps_its_status(tikho: Tikho) -> None:
    save_inputs(tikho)
    command = ["solve", "A.npy", "b.npy", "--method", "lsqr", "--alpha", 0, "--max-iter", 1, *RESUME]
    tikho(*command, status=3)
    assert "already finished" in tikho(*command, status=3, processes=2).stdout
    remove_input_hash(tikho.directory / "run")
    assert "already finished" in tikho(*command, status=3).stdout


def test_run_without_a_hash_is_judged_by_its_results(tikho: Tikho) -> None:
    save_inputs(tikho)
    command = ["solve", *INPUTS, "--intercept", "--alpha", "1,2", *RESUME]
    tikho(*command)
    remove_input_hash(tikho.directory / "run")
    done = tikho(*command, processes=3)
    assert "already finished" in done.stdout and "cannot be told" in done.stderr
    causes = {
        "A": "A or b",
        "b": "A or b",
        "w": "weights",
        "L": "penalty",
        "prior": "prior",
        "lower": "bounds",
    }
    for name, cause in causes.items():
        path = tikho.directory / f"{name}.npy"
        before = change_last_value(path, 100 if name == "lower" else 1e-5)
        assert cause in tikho.refused(*command)
        path.write_bytes(before)


@pytest.mark.parametrize("problem", ["shaw --size 100", "blur:storage=free --size 20", "tomo --size 20"])
def test_checkpoint_of_a_built_in_problem_is_accepted_on_other_processes(tikho: Tikho, problem: str) -> None:
    options = ["--problem", *problem.split(), "--alpha", "1e-3:1:20", "--method", "svd"]
    options += ["--noise-correlation", "0.5"]
    leave_checkpoint(tikho, "solve", *options, *RESUME, processes=3)
    assert "other inputs" in tikho.refused(
        "solve", *options, *RESUME, "--save-svd", "svd", "--noise-level", 0.011
    )
    tikho("solve", *options, *RESUME, "--save-svd", "svd")
    assert_allclose(Run(tikho.directory / "run").x, tikho.solve(*options).x, atol=1e-6)


def test_checkpoint_with_added_noise_is_accepted_unless_the_file_changed(tikho: Tikho) -> None:
    normal = np.random.default_rng(3).normal
    files = tikho.save(A=normal(size=(500, 40)), b=normal(size=500))
    options = [*files, "--noise-level", 0.1, "--noise-correlation", 0.9, "--alpha", "1:1e3:20"]
    leave_checkpoint(tikho, "solve", *options, *RESUME, processes=3)
    before = change_last_value(files[1])
    assert "other inputs" in tikho.refused("solve", *options, *RESUME, "--save-svd", "svd")
    files[1].write_bytes(before)
    tikho("solve", *options, *RESUME, "--save-svd", "svd")
    assert_allclose(Run(tikho.directory / "run").x, tikho.solve(*options).x, atol=1e-9)


def test_only_options_after_the_dashes_reach_slepc(tikho: Tikho) -> None:
    normal = np.random.default_rng(4).normal
    A, b = normal(size=(120, 90)), normal(size=120)
    U, sigma, Vt = np.linalg.svd(A, full_matrices=False)
    command = [
        "solve",
        *tikho.save(A=A, b=b),
        "--method",
        "partial",
        "--rank",
        8,
        "--out",
        "run",
        "--overwrite",
    ]
    (tikho.directory / "petscrc").write_text("-eps_smallest_real\n-st_type sinvert\n")
    foreign = "-malloc_dump -eps_conv_abs -eps_tol 10 -eps_monitor -bv_type none -vec_type none -sf_type none"
    environment = {**os.environ, "PETSC_OPTIONS": foreign}
    assert "EPS" not in tikho(*command, processes=2, env=environment).stdout
    assert_allclose(Run(tikho.directory / "run").x, Vt[:8].T @ (U.T @ b / sigma)[:8], atol=1e-6)
    shown = tikho(*command, "--", "-eps_ncv", 27, "-eps_monitor", "-eps_view", env=environment).stdout
    assert "EPS nconv" in shown and "(ncv): 27" in shown
