"""The dense routes beside pdgesvd, SciPy, NumPy and scikit-learn.

Each matrix is built from its own SVD, so every error is against the exact solution. A peer is timed for its
factorisation and the product with b alone; tikho also sweeps the grid, chooses, and forms x and the residual.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import scipy.fft
import scipy.linalg
from sklearn.linear_model import RidgeCV

from common import Array, Bench, Row, Solve, relative_error, timed

Model = tuple[Array, Array, Array]  # sigma, U^T b and V^T
CHECKED_ALPHA = 1e-12  # small enough to show what a factorisation has lost
ROUNDS = 2  # of random signs and a cosine transform, which together stand for a random orthogonal matrix


def mix(X: Array, seed: int, transposed: bool = False) -> Array:
    """Multiplies the vectors along the last axis by an orthogonal matrix that the seed names."""
    signs = np.random.default_rng(seed).choice([-1.0, 1.0], (ROUNDS, X.shape[-1]))
    for flips in signs[::-1] if transposed else signs:
        X = scipy.fft.idct(X, norm="ortho") * flips if transposed else scipy.fft.dct(X * flips, norm="ortho")
    return X


def padded(X: Array, length: int) -> Array:
    return np.pad(X, [(0, 0)] * (X.ndim - 1) + [(0, length - X.shape[-1])])


def ridge(model: Model, alpha: float) -> Array:
    sigma, beta, Vt = model
    return np.asarray((sigma * beta / (sigma**2 + alpha)) @ Vt)


@dataclass
class Problem:
    bench: Bench
    m: int
    n: int
    sigma: Array
    remark: str
    targets: int = 1

    @property
    def name(self) -> str:
        return f"dense {self.m}×{self.n}, {self.remark}"

    @cached_property
    def Vt(self) -> Array:
        return mix(np.eye(len(self.sigma), self.n), 1)

    @cached_property
    def A(self) -> Array:
        return mix(padded(self.Vt.T * self.sigma, self.m), 2).T.copy()

    @cached_property
    def b(self) -> Array:
        rng = np.random.default_rng(3)
        clean = self.A @ rng.standard_normal((self.n, self.targets))
        return np.asarray(clean + 1e-3 * clean.std() * rng.standard_normal(clean.shape)).squeeze()

    @cached_property
    def files(self) -> list[Path]:
        return self.bench.save(A=self.A, b=self.b)

    def error(self, x: Array, alpha: float) -> float:
        beta = mix(self.b.T, 2, transposed=True)[..., : len(self.sigma)]
        return relative_error(x.T, ridge((self.sigma, beta, self.Vt), alpha))

    def solve(self, *options: object, processes: int | None = None, repeats: int = 3) -> Solve:
        return self.bench.solve(*self.files, *options, processes=processes, repeats=repeats)

    def sweep(self, processes: int | None = None, repeats: int = 3) -> Solve:
        """100 alpha, each with every rank if there are at most 1000."""
        ranks = ["--rank", f"1:{self.n}"] if self.n <= 1000 else []
        return self.solve(
            "--alpha", "1e-16:1:100", *ranks, "--select", "gcv", processes=processes, repeats=repeats
        )

    def beside(
        self,
        ours: Solve,
        peer: str,
        factor: Callable[[Array, Array], Model],
        target: float,
        flops: float | None = None,
    ) -> Row:
        """Our error may be ten times the peer's."""
        theirs = timed(lambda: factor(self.A, self.b), repeats=1 if factor is scipy_svd else 3)
        tolerance = 10 * self.error(ridge(theirs.value, CHECKED_ALPHA), CHECKED_ALPHA)
        return Row(self.name, peer, ours, theirs.seconds, target, self.our_error, tolerance, flops)

    @cached_property
    def our_error(self) -> float:
        return self.error(self.solve("--alpha", CHECKED_ALPHA, repeats=1).array("x"), CHECKED_ALPHA)

    def memory(self, ours: Solve, copies: float = 1.3) -> Row:
        allowed = 8 * (copies * self.m * self.n + 3 * len(self.sigma) ** 2) / 2**20
        peer = f"{copies}× A and 3 squares"
        return Row(f"{self.name}: memory", peer, self.bench.memory_mb(ours), allowed, 1, unit="MB")

    def scaling(self, ours: Solve) -> Row:
        alone = self.sweep(processes=1, repeats=1)
        return Row(self.name, "one process", ours, alone.seconds, 0.85 * self.bench.processes)

    def beside_pdgesvd(self, target: float | None) -> Row:
        theirs, ours = self.bench.driver("dense_peer", self.files[0]), self.sweep()
        error = relative_error(ours.table("spectrum")["sigma"][0], theirs["sigma_max"])
        return Row(self.name, "pdgesvd", ours, theirs["seconds"], target, error, 1e-13)

    def beside_ridge_cv(self, count: int, target: float) -> Iterator[Row]:
        """In its faster mode. Both must choose the same alpha."""
        ours = self.solve("--alpha", f"1e-8:1:{count}", "--select", "loo", "--shared", repeats=2)
        peer = RidgeCV(np.geomspace(1e-8, 1, count), fit_intercept=False, gcv_mode="svd")
        theirs = timed(lambda: peer.fit(self.A, self.b))
        alpha = ours.summary["solutions"][0]["alpha"]
        error = max(relative_error(alpha, peer.alpha_), self.error(ours.array("x"), alpha))
        yield Row(
            f"{self.name}: leave-one-out, {count} α", "RidgeCV", ours, theirs.seconds, target, error, 1e-9
        )
        if self.targets == 1:
            yield self.memory(ours, 2.3)


def scipy_svd(A: Array, b: Array) -> Model:
    U, sigma, Vt = scipy.linalg.svd(A, full_matrices=False, check_finite=False)
    return sigma, b @ U, Vt


def scipy_qr(A: Array, b: Array) -> Model:
    """The triangle of [A, b] holds Q^T b, so Q is never formed."""
    both = np.empty((len(A), A.shape[1] + 1), order="F")
    both[:, :-1], both[:, -1] = A, b
    R = np.triu(scipy.linalg.qr(both, overwrite_a=True, mode="raw", check_finite=False)[1][:-1])
    return scipy_svd(R[:, :-1], R[:, -1])


def numpy_gram(A: Array, b: Array) -> Model:
    squares, V = np.linalg.eigh(A.T @ A)
    return np.sqrt(squares), (b @ A) @ V / np.sqrt(squares), V.T


def conditioned(bench: Bench, m: int, n: int, decades: int, targets: int = 1) -> Problem:
    remark = f"condition 1e{decades}" + (f", {targets} targets" if targets > 1 else "")
    return Problem(bench, m, n, np.logspace(0, -decades, min(m, n)), remark, targets)


def slowly_decaying(bench: Bench) -> Problem:
    return Problem(bench, 4000, 4000, 1 / np.arange(1.0, 4001), "slow decay")


def tall(bench: Bench) -> Iterator[Row]:
    p = conditioned(bench, 50000, 1000, 12)
    ours = p.sweep()
    yield p.beside(ours, "SciPy svd", scipy_svd, 5, flops=2 * p.m * p.n**2)
    yield p.beside(ours, "SciPy qr, then svd", scipy_qr, 1.5)
    yield p.scaling(ours)
    yield p.memory(ours)


def gram(bench: Bench) -> Iterator[Row]:
    p = conditioned(bench, 50000, 1000, 3)
    ours = p.sweep()
    yield p.beside(ours, "SciPy qr, then svd", scipy_qr, 3, flops=p.m * p.n**2)
    yield p.beside(ours, "NumPy Gram and eigh", numpy_gram, 1)
    yield p.scaling(ours)
    yield p.memory(ours)


def square(bench: Bench) -> Iterator[Row]:
    p = slowly_decaying(bench)
    ours = p.sweep(repeats=2)
    yield p.beside(ours, "SciPy svd", scipy_svd, 3, flops=8 * p.n**3 / 3)
    yield p.scaling(ours)
    yield p.memory(ours)


def wide(bench: Bench) -> Iterator[Row]:
    p = conditioned(bench, 2000, 40000, 12)
    ours = p.sweep(repeats=2)
    yield p.beside(ours, "SciPy svd", scipy_svd, 5, flops=2 * p.n * p.m**2)
    yield p.scaling(ours)
    yield p.memory(ours)


def low_rank(bench: Bench) -> Iterator[Row]:
    p = Problem(bench, 4000, 4000, 10 ** -np.minimum(np.arange(4000) / 6, 30), "numerical rank under 100")
    yield p.beside(p.sweep(), "SciPy svd", scipy_svd, 20)


def leave_one_out(bench: Bench) -> Iterator[Row]:
    yield from conditioned(bench, 50000, 1000, 3).beside_ridge_cv(100, 8)


def many_targets(bench: Bench) -> Iterator[Row]:
    yield from conditioned(bench, 10000, 1000, 3, targets=2000).beside_ridge_cv(20, 2)


def tall_pdgesvd(bench: Bench) -> Iterator[Row]:
    yield conditioned(bench, 50000, 1000, 12).beside_pdgesvd(40)


def square_pdgesvd(bench: Bench) -> Iterator[Row]:
    yield slowly_decaying(bench).beside_pdgesvd(None)


CASES = [tall, gram, square, wide, low_rank, leave_one_out, many_targets, tall_pdgesvd, square_pdgesvd]
