"""Each feature beside a plain solve of the same problem, and `--method auto` beside the best route."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from common import Bench, Case, Row

DENSE = "spectrum --size 6011x701"
SPARSE = "seismic --size 91"
SHARED = [
    "--select cv --shuffle",
    "--select lcurve",
    "--penalty diff1",
    "--lower 0",
    "--uncertainty",
    "--ensemble 100",
]
FEATURES = {
    DENSE: [*SHARED, "--select loo", "--rank auto", "--alpha 1e-12:1:10000", "--intercept --standardize"],
    SPARSE: [
        *SHARED,
        "--alpha 1:1e4:10000",
        "--rank 1:50",
        "--intercept --standardize",
        "--recover checkerboard",
    ],
}

ROUTES = {
    "spectrum:condition=30 --size 300007x37": ("svd", "gram", "lsqr"),
    "spectrum:condition=30 --size 211x60013": ("svd", "gram"),
    "spectrum --size 1201x1199 --alpha 1e-4": ("svd", "lsqr"),
    "spectrum --size 3001x2003 --rank 20": ("svd", "partial"),
    "random --size 20011x1999": ("gram", "lsqr"),
    "random --size 9001x601": ("gram", "lsqr"),
    "tomo --size 37": ("svd", "gram", "lsqr"),
    "blur --size 45": ("svd", "lsqr"),
    "blur --size 45 --rank 30": ("svd", "partial"),
}


def extras(bench: Bench) -> Iterator[Row]:
    for problem, features in FEATURES.items():
        plain = bench.solve("--problem", *problem.split(), repeats=2)
        for feature in features:
            ours = bench.solve("--problem", *problem.split(), *feature.split())
            yield Row(f"{problem} {feature}", "the same without it", ours, plain.seconds)


def targets(bench: Bench) -> Iterator[Row]:
    """Ten times the targets should take no more than ten times as long."""
    random = np.random.default_rng(1)
    A = random.standard_normal((301, 53)) * np.geomspace(1, 1e-4, 53)
    B = A @ random.standard_normal((53, 100_000)) + 0.01 * random.standard_normal((301, 100_000))
    for rule in "decay", "loo":
        few, many = (
            bench.solve(*bench.save(A=A, b=B[:, :count]), "--select", rule) for count in (10_000, None)
        )
        yield Row(f"301×53, 100,000 targets, {rule}", "10 × 10,000 targets", many, 10 * few.seconds)


def automatic(bench: Bench) -> Iterator[Row]:
    for problem, methods in ROUTES.items():
        runs = {
            m: bench.solve("--problem", *problem.split(), "--method", m, repeats=2)
            for m in ("auto", *methods)
        }
        best = min(methods, key=lambda method: runs[method].seconds)
        work = f"{problem}: auto takes {runs['auto'].summary['method']}"
        yield Row(work, f"--method {best}", runs["auto"], runs[best].seconds, target=0.77)


CASES: list[Case] = [extras, targets, automatic]
