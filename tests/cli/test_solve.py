"""`tikho solve` from the command line: grids, options and the files of a run."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import pytest
import scipy.io
from conftest import Tikho
from numpy.testing import assert_allclose
from numpy.typing import NDArray

Array = NDArray[np.float64]


def random_problem(m: int = 40, n: int = 12, targets: int = 0) -> tuple[Array, Array]:
    random = np.random.default_rng(1)
    A = random.normal(size=(m, n)) * np.logspace(0, -2, n)
    x = random.normal(size=(n, targets) if targets else n)
    return A, A @ x + 0.1 * random.normal(size=(A @ x).shape)


def svd_solution(A: Array, b: Array, alpha: float = 0, rank: int | None = None) -> Array:
    U, sigma, Vt = np.linalg.svd(A, full_matrices=False)
    return np.asarray((Vt.T * sigma / (sigma**2 + alpha))[:, :rank] @ U[:, :rank].T @ b)


def test_sweep_of_alpha_and_rank_on_illc1033(tikho: Tikho, data: Path) -> None:
    files = [data / "lsq/illc1033.mtx.gz", data / "lsq/illc1033_rhs1.mtx.gz"]
    run = tikho.solve(*files, "--alpha", "1e-10:1:50", "--rank", "1:320", processes=2)
    A, b = scipy.io.mmread(files[0]).toarray(), scipy.io.mmread(files[1]).ravel()
    assert len(run.table("sweep")) == 50 * 320
    assert_allclose(run.table("spectrum").sigma.iloc[[0, -1]], [2.144355, 1.135292e-4], rtol=1e-6)
    x = svd_solution(A, b, run.solution["alpha"], run.solution["rank"])
    assert np.linalg.norm(run.x - x) < 1e-9 * np.linalg.norm(x)
    assert_allclose(run.array("residual"), b - A @ x, atol=1e-8)


def test_files_of_a_run_agree_with_its_summary_and_numpy(tikho: Tikho) -> None:
    A, b = random_problem()
    files = tikho.save(A=A, b=b, truth=np.ones((3, 4)))
    options = ["--select", "gcv", "--truth", files[2], "--format", "mtx", "--shape", "3x4"]
    run = tikho.solve(*files[:2], "--alpha", "1e-4:1:9", *options, processes=3)
    summary, solution, sweep = run.summary, run.solution, run.table("sweep")
    assert {path.name for path in run.folder.iterdir()} == {"summary.json", *summary["files"]}
    assert [summary[key] for key in ("format_version", "m", "n", "rule", "processes")] == [
        1,
        40,
        12,
        "gcv",
        3,
    ]
    assert set(summary["seconds"]) == {"read", "reduce", "sweep", "expand", "write", "total"}
    assert solution["rank"] is None and solution["steps"] is None and solution["intercept"] is None

    assert_allclose(sweep.alpha, np.logspace(-4, 0, 9), rtol=1e-15)
    assert solution["alpha"] == sweep.alpha[sweep.gcv.idxmin()] == run.table("targets").alpha[0]
    assert_allclose(run.x, svd_solution(A, b, solution["alpha"]), rtol=1e-9)
    assert_allclose(solution["error"], np.linalg.norm(run.x - 1) / np.sqrt(12))
    assert_allclose(solution["dof"], run.table("spectrum")["filter"].sum())
    assert (scipy.io.mmread(run.folder / "x.mtx").ravel() == run.x).all()
    assert solution["picks"] and all(rule in run.stdout for rule in solution["picks"])


@pytest.mark.parametrize(
    ("option", "spec", "column", "expected"),
    [
        ("--alpha", "0,1e-2:1:3", "alpha", [0, 0.01, 0.1, 1]),
        ("--damp", "3,0.5", "alpha", [9, 0.25]),
        ("--rank", "1:3,7", "rank", [1, 2, 3, 7]),
        ("--steps", "1:100:3", "steps", [1, 10, 100]),
    ],
)
def test_grid_options_give_the_points_they_name(
    tikho: Tikho, option: str, spec: str, column: str, expected: list[float]
) -> None:
    A, b = random_problem()
    run = tikho.solve(*tikho.save(A=A, b=b), option, spec, "--select", "none")
    assert sorted(run.table("sweep")[column]) == sorted(expected)
    assert run.summary["solutions"] == [] and not (run.folder / "x.npy").exists()


def test_cutoff_sets_the_rank_and_b_may_be_a_row(tikho: Tikho) -> None:
    run = tikho.solve(*tikho.save(A=[[1, 1], [1, 0], [0, 1]], b=[[3, 1, -1]]), "--cutoff", 1.5, processes=4)
    assert run.solution["rank"] == 1
    assert_allclose(run.x, [1, 1])


def test_path_has_a_solution_for_each_row_of_the_sweep(tikho: Tikho) -> None:
    A, B = random_problem(targets=2)
    run = tikho.solve(*tikho.save(A=A, B=B), "--alpha", "0.1,1", "--rank", "3,12", "--save-path", processes=2)
    rows = run.table("sweep")[["target", "alpha", "rank"]].itertuples(index=False)
    assert_allclose(run.array("path"), [svd_solution(A, B[:, t], a, k) for t, a, k in rows], atol=1e-10)


def test_path_written_in_several_batches_is_whole(tikho: Tikho) -> None:
    A, b = random_problem(m=3, n=50_000)
    run = tikho.solve(*tikho.save(A=A, b=b), "--alpha", "1:1e6:100", "--save-path")
    multipliers = [np.linalg.solve(A @ A.T + alpha * np.eye(3), b) for alpha in run.table("sweep").alpha]
    assert np.abs(run.array("path") - multipliers @ A).max() < 1e-12


@pytest.mark.parametrize(("options", "shown"), [([], 100), (["--all-targets"], 130)])
def test_every_target_is_solved_though_only_100_are_listed(
    tikho: Tikho, options: list[str], shown: int
) -> None:
    A, B = random_problem(targets=130)
    run = tikho.solve(*tikho.save(A=A, B=B), "--alpha", "0.01,1", *options)
    assert len(run.summary["solutions"]) == shown and len(run.table("sweep")) == 2 * shown
    alphas = run.table("targets").alpha
    assert_allclose(run.x.T, [svd_solution(A, B[:, t], alpha) for t, alpha in enumerate(alphas)], atol=1e-9)


def test_stacked_penalty_prior_and_shape_from_trailing_axes(tikho: Tikho) -> None:
    A, b = random_problem()
    L, prior = np.eye(12)[:5], np.arange(12.0)
    files = tikho.save(A=A.reshape(40, 3, 4), b=b, L=L, prior=prior.reshape(3, 4))
    penalties = ["--penalty", "diff1*2", "--penalty", f"{files[2]}*0.5"]
    run = tikho.solve(*files[:2], "--alpha", 0.3, *penalties, "--prior", files[3], processes=2)
    D = np.vstack(
        [np.kron(np.diff(np.eye(3), axis=0), np.eye(4)), np.kron(np.eye(3), np.diff(np.eye(4), axis=0))]
    )
    normal = A.T @ A + 0.3 * (4 * D.T @ D + 0.25 * L.T @ L)
    assert run.summary["shape"] == [3, 4]
    assert_allclose(run.x, prior + np.linalg.solve(normal, A.T @ (b - A @ prior)), rtol=1e-9)


def test_uncertainty_recovery_and_ensemble_follow_the_given_sigma(tikho: Tikho) -> None:
    A, b = random_problem()
    s, model = np.linspace(0.05, 0.2, 40), np.cos(np.arange(12))
    files = tikho.save(A=A, b=b, s=s, model=model)
    extras = ["--uncertainty", "--recover", files[3], "--ensemble", 30]
    run = tikho.solve(*files[:2], "--alpha", 2, "--sigma", files[2], *extras, processes=2)
    gram = (A.T / s**2) @ A
    covariance = np.linalg.inv(gram + 2 * np.eye(12))
    assert_allclose(run.x, covariance @ (A.T / s**2) @ b, rtol=1e-9)
    assert_allclose(run.array("x_std"), np.sqrt(np.diag(covariance)), rtol=1e-9)
    assert_allclose(run.array("resolution"), np.diag(covariance @ gram), rtol=1e-9)
    assert_allclose(run.array("recovered"), covariance @ gram @ model, atol=1e-10)
    assert_allclose(run.array("ensemble_std"), run.array("ensemble").std(axis=0, ddof=1), rtol=1e-9)
    spread = np.sqrt(np.diag(covariance @ gram @ covariance))
    assert_allclose(run.array("ensemble_std"), spread, rtol=3 / np.sqrt(2 * 29))  # three standard errors


def test_bounds_from_a_number_and_from_a_file(tikho: Tikho) -> None:
    files = tikho.save(A=np.eye(3), b=[-2, 2, 4], upper=[np.inf, np.inf, 1.5])
    run = tikho.solve(*files[:2], "--alpha", 1, "--lower", -0.5, "--upper", files[2], processes=2)
    assert_allclose(run.x, [-0.5, 1, 1.5], atol=1e-5)


def test_holdout_and_folds_imply_their_rules(tikho: Tikho) -> None:
    A, b = random_problem()
    labels, alphas = np.arange(30) % 3, [1e-3, 1e-1, 10]
    files = tikho.save(A=A[:30], b=b[:30], A2=A[30:], b2=b[30:], labels=labels)
    grid = ["--alpha", "1e-3:10:3"]
    errors = [np.mean((A[30:] @ svd_solution(A[:30], b[:30], alpha) - b[30:]) ** 2) for alpha in alphas]
    assert_allclose(tikho.solve(*files[:2], *grid, "--holdout", *files[2:4]).table("sweep").holdout, errors)

    def cv(alpha: float) -> float:
        rows = [(np.flatnonzero(labels == k), np.flatnonzero(labels != k)) for k in range(3)]
        return float(
            np.mean([(A[out] @ svd_solution(A[fit], b[fit], alpha) - b[out]) ** 2 for out, fit in rows])
        )

    run = tikho.solve(*files[:2], *grid, "--folds", files[4], processes=2)
    assert run.summary["rule"] == "cv"
    assert_allclose(run.table("sweep").cv, [cv(alpha) for alpha in alphas])


def test_generated_files_solve_as_the_built_in_problem_does(tikho: Tikho) -> None:
    problem_options = ["--size", 64, "--noise-level", 0.03, "--seed", 7]
    tikho("generate", "shaw", *problem_options, "--out", "shaw", processes=2)
    built_in = tikho.solve("--problem", "shaw", *problem_options)
    from_files = tikho.solve("shaw/A.npy", "shaw/b.npy", "--truth", "shaw/x_true.npy")
    assert_allclose(from_files.x, built_in.x, atol=1e-8)
    assert_allclose(from_files.solution["error"], built_in.solution["error"])
    assert "64 x 64" in tikho("info", "shaw/A.npy").stdout


def test_noise_on_files_is_the_same_on_any_process_count(tikho: Tikho) -> None:
    files = tikho.save(A=np.eye(400), b=np.full((1, 400), 5))
    one, three = (tikho.solve(*files, "--alpha", 0, "--noise-level", 0.1, processes=p).x for p in (1, 3))
    assert_allclose(one, three, rtol=1e-13)
    assert 0.4 < np.std(one - 5) < 0.6


def test_saved_svd_serves_new_targets_on_other_process_counts(tikho: Tikho) -> None:
    A, B = random_problem(targets=2)
    files = tikho.save(A=A, b=B[:, 0], other=B[:, 1], A2=A + np.eye(40, 12))
    tikho.solve(*files[:2], "--save-svd", "svd", processes=2)
    U, sigma, V = (np.load(tikho.directory / f"svd/{name}.npy") for name in ("U", "sigma", "V"))
    assert_allclose(U * sigma @ V.T, A, atol=1e-12)
    run = tikho.solve(files[0], files[2], "--use-svd", "svd", "--rank", 5, processes=3)
    assert_allclose(run.x, svd_solution(A, B[:, 1], rank=5), atol=1e-11)
    assert "without --intercept" in tikho.refused("solve", *files[:2], "--use-svd", "svd", "--intercept")
    assert "SVD" in tikho.refused("solve", files[3], files[1], "--use-svd", "svd")


def test_a_solution_that_did_not_converge_gives_status_3(tikho: Tikho) -> None:
    A, b = random_problem()
    run = tikho.solve(*tikho.save(A=A, b=b), "--method", "lsqr", "--alpha", 1e-6, "--max-iter", 2, status=3)
    assert not run.solution["converged"] and run.x.shape == (12,)


def test_petsc_gets_what_follows_two_dashes(tikho: Tikho) -> None:
    options = ["--problem", "tomo", "--size", 8, "--recover", "checkerboard", "--save-path"]
    done = tikho("solve", *options, "--", "-log_view", ":petsc.log")
    assert (tikho.directory / "petsc.log").exists()
    assert "WARNING" not in done.stdout + done.stderr
