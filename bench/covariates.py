"""Covariates, unpenalised columns and a diagonal penalty, each beside a plain fit of the same size."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeAlias

import numpy as np
import scipy.sparse

from common import Array, Bench, Case, Row, relative_error

Matrix: TypeAlias = Array | scipy.sparse.csr_matrix


def problems(random: np.random.Generator) -> Iterator[tuple[str, Matrix, Array]]:
    makers: dict[str, Callable[[], Matrix]] = {
        "dense 12007×1009": lambda: random.standard_normal((12007, 1009)),
        "dense 1009×8009": lambda: random.integers(0, 3, (1009, 8009)).astype(float),
        "sparse 100003×20011": lambda: scipy.sparse.csr_matrix(
            (random.standard_normal(4_000_120), random.integers(0, 20011, 4_000_120), 40 * np.arange(100_004))
        ),
    }
    for name, make in makers.items():
        A = make()
        yield name, A, A @ random.standard_normal(A.shape[1]) + 5 * random.standard_normal(A.shape[0])


def save(bench: Bench, A: Matrix, b: Array) -> list[Path]:
    if isinstance(A, np.ndarray):
        return bench.save(A=A, b=b)
    scipy.sparse.save_npz(bench.scratch / "A.npz", A, compressed=False)
    return [bench.scratch / "A.npz", *bench.save(b=b)]


def unpenalised(bench: Bench) -> Iterator[Row]:
    """The error is the cosine between the residual and the first covariate, which the fit makes zero."""
    random = np.random.default_rng(1)
    for name, A, b in problems(random):
        regression = [*save(bench, A, b), "--intercept"]
        plain = bench.solve(*regression, repeats=3)
        Z = random.standard_normal((A.shape[0], 5))
        cases = {
            "one unpenalised column": (["--unpenalized", 1], A @ np.eye(A.shape[1], 1)[:, 0]),
            "5 covariates": (["--covariates", *bench.save(Z=Z)], Z[:, 0]),
        }
        for work, (options, z) in cases.items():
            ours = bench.solve(*regression, *options, repeats=3)
            residual = ours.array("residual")
            error = float(abs(z @ residual) / np.linalg.norm(z) / np.linalg.norm(residual))
            yield Row(f"{name}, {work}", "the intercept alone", ours, plain.seconds, 0.91, error, 1e-9)


def diagonal(bench: Bench) -> Iterator[Row]:
    random = np.random.default_rng(2)
    for name, A, b in problems(random):
        d = random.uniform(0.5, 2, A.shape[1])
        ours = bench.solve(*save(bench, A, b), "--penalty", *bench.save(d=d), repeats=3)
        plain = bench.solve(*save(bench, A @ scipy.sparse.diags(1 / d), b), repeats=3)
        error = relative_error(d * ours.array("x"), plain.array("x"))
        yield Row(
            f"{name}, a diagonal penalty", "A scaled beforehand", ours, plain.seconds, 0.95, error, 1e-4
        )


CASES: list[Case] = [unpenalised, diagonal]
