"""Several parameters: against mgcv's bam, a grid of SciPy solves, and himalaya's random search.

A case whose peer is not installed yields nothing.
"""

from __future__ import annotations

import importlib
import importlib.util
import shutil
import subprocess
from collections.abc import Iterator

import numpy as np
import scipy.linalg
from scipy import sparse
from scipy.interpolate import BSpline
from scipy.sparse.linalg import lsqr

from common import Array, Bench, Case, Row, Solve, relative_error, timed
from inversions import australia

BAM = """
folder <- commandArgs(TRUE)[1]
read <- function(name, count) readBin(file.path(folder, name), "double", count)
y <- read("y", 1e7)
X <- matrix(read("X", length(y) * 195), ncol = 195, byrow = TRUE)
S <- lapply(0:4, function(j) matrix(read(paste0("S", j), 195^2), 195))
suppressMessages(library(mgcv))
seconds <- system.time(fit <- bam(y ~ X, paraPen = list(X = S), use.chol = TRUE))[["elapsed"]]
cat(format(c(seconds, coef(fit)), digits = 15))
"""


def additive_model(bench: Bench) -> Iterator[Row]:
    """Five cubic splines of 40 coefficients, each with a penalty on its second differences."""
    if not shutil.which("Rscript"):
        return
    random, m = np.random.default_rng(1), 100_003
    t = random.random((5, m))
    y = sum(np.sin((2 + 3 * j) * t[j]) / (1 + j) for j in range(5)) + random.standard_normal(m)
    knots = np.arange(-3, 41) / 37
    X = np.hstack([BSpline.design_matrix(row, knots, 3).toarray()[:, 1:] for row in t])
    L = scipy.linalg.block_diag(*[np.diff(np.eye(40), 2, axis=0)[:, 1:]] * 5).reshape(5, 38, -1)
    for name, values in {"X": X, "y": y, **{f"S{j}": L[j].T @ L[j] for j in range(5)}}.items():
        np.asarray(values).tofile(bench.scratch / name)
    printed = subprocess.check_output(["Rscript", "-e", BAM, bench.scratch], text=True)
    seconds, intercept, *x = map(float, printed.split())

    terms = [f"--penalty={file}*auto" for file in bench.save(**{f"L{j}": L[j] for j in range(5)})]
    ours = bench.solve(*bench.save(A=X, b=y), "--intercept", "--select", "reml", *terms, repeats=2)
    error = relative_error(X @ ours.array("x") + ours.array("intercept"), X @ x + intercept)
    yield Row("five penalties, 100003×195", "mgcv `bam`", ours, seconds, 3, error, tolerance=1e-3)


def damping_and_smoothing(bench: Bench) -> Iterator[Row]:
    """The peer's grid spans three decades of each alpha about our choice. A tenth of its points are timed."""
    if not bench.data:
        return
    files, prior = australia(bench.data), 3.15e-4
    ours = bench.solve(*files[:2], "--penalty", files[2], "--penalty", "identity*auto", "--prior", prior)
    A, L, identity = sparse.load_npz(files[0]), sparse.load_npz(files[2]), sparse.identity(ours.summary["n"])
    data = np.r_[np.load(files[1]) - prior * (A @ np.ones(A.shape[1])), np.zeros(L.shape[0] + L.shape[1])]
    chosen = ours.summary["solutions"][0]

    def solve(smoothing: float, damping: float, tol: float = 1e-8) -> Array:
        weights = np.sqrt(chosen["alpha"] * np.array([smoothing, damping])) * chosen["penalty_weights"]
        stacked = sparse.vstack([A, weights[0] * L, weights[1] * identity], format="csr")
        return np.asarray(prior + lsqr(stacked, data, atol=tol, btol=tol, iter_lim=100_000)[0])

    factors = np.geomspace(10**-1.5, 10**1.5, 10)
    peer = timed(lambda: [solve(factors[k], factors[3 * k % 10]) for k in range(10)])
    error = relative_error(ours.array("x"), solve(1, 1, 1e-13))
    name = "SciPy `lsqr` on a 10×10 grid, from 10 of its points"
    yield Row("Australia, damping and smoothing", name, ours, 10 * peer.seconds, 20, error, tolerance=2e-6)


def banded_problem(
    seed: int, m: int, sizes: tuple[int, ...], targets: int, spread: float
) -> tuple[Array, Array, Array]:
    """Twice m rows of A and B, and the labels. Each group's share of a target varies by `spread` decades."""
    random = np.random.default_rng(seed)
    labels = np.repeat(np.arange(len(sizes)), sizes)
    mixing = scipy.linalg.block_diag(*(scipy.linalg.toeplitz(0.7 ** np.arange(size)) for size in sizes))
    A = random.standard_normal((2 * m, len(labels))) @ mixing
    scales = 10 ** (-spread * random.random((len(sizes), targets)))
    signal = A @ (scales[labels] * random.standard_normal((len(labels), targets)))
    return A, signal / signal.std(axis=0) + random.standard_normal(signal.shape), labels.astype(float)


def held_out_error(x: Array, A: Array, B: Array) -> float:
    half = len(A) // 2
    return float(np.mean((A[half:] @ x - B[half:]) ** 2))


def banded_and_single(bench: Bench, A: Array, B: Array, labels: Array) -> tuple[Solve, Solve]:
    *problem, groups = bench.save(A=A[: len(A) // 2], B=B[: len(A) // 2], groups=labels)
    return bench.solve(*problem, "--column-groups", groups), bench.solve(*problem, "--select", "loo")


def banded(bench: Bench) -> Iterator[Row]:
    """himalaya's time is scaled from two draws, so its error here is above that of 100."""
    if not importlib.util.find_spec("himalaya"):
        return
    search = importlib.import_module("himalaya.ridge").solve_group_ridge_random_search
    A, B, labels = banded_problem(1, 3000, (50, 100, 100, 200), 300, 2)
    ours, _ = banded_and_single(bench, A, B, labels)
    blocks, alphas = [A[:3000, labels == group] for group in range(4)], np.logspace(0, 6, 13)
    options = {"alphas": alphas, "return_weights": True, "random_state": 0, "progress_bar": False}
    peer = timed(lambda: search(blocks, B[:3000], n_iter=2, **options))
    work = "4 column groups, 300 targets, 3000×450"
    yield Row(work, "himalaya's 100 draws, from 2", ours, 50 * peer.seconds, 100)

    A, B, labels = banded_problem(2, 400, (10, 15, 15, 30), 100, 2)
    ours, _ = banded_and_single(bench, A, B, labels)
    theirs = search([A[:400, labels == group] for group in range(4)], B[:400], n_iter=100, **options)[1]
    error, peers = (held_out_error(x, A, B) for x in (ours.array("x"), theirs))
    yield Row("held-out error, 4 column groups, 400×70", "himalaya's 100 draws", error, peers, 1, unit="")


def against_one_alpha(bench: Bench) -> Iterator[Row]:
    """Without a spread the groups are alike, and choosing their alphas apart can only lose."""
    for m, sizes in (
        (3000, (50, 100, 100, 200)),
        (400, (10, 15, 15, 30)),
        (100, (5, 5, 10)),
        (60, (40, 40, 40)),
        (200, (50, 450, 1500)),
    ):
        for spread in 0, 2:
            A, B, labels = banded_problem(3, m, sizes, 30 if m > 1000 else 200, spread)
            error, single = (
                held_out_error(run.array("x"), A, B) for run in banded_and_single(bench, A, B, labels)
            )
            work = f"held-out error, {m}×{len(labels)}, groups {'that differ' if spread else 'alike'}"
            yield Row(work, "one α for each target", error, single, 1 / 1.01, unit="")


CASES: list[Case] = [additive_model, damping_and_smoothing, banded, against_one_alpha]
