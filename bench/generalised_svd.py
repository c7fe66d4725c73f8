"""Every solution under a penalty on differences, from NumPy's generalised SVD (Eldén, 1982)."""

from __future__ import annotations

import numpy as np

from common import Array


class GeneralisedSvd:
    """x = F Qᵀb + Z diag(σ / (σ² + α)) Uᵀb, for differences of one order on a line or a square image."""

    def __init__(self, A: Array, order: int, shape: tuple[int, ...]) -> None:
        _, roots, Vt = np.linalg.svd(np.diff(np.eye(shape[0]), order, axis=0))
        values, V = np.r_[roots**2, np.zeros(order)], np.asarray(Vt.T)
        if len(shape) == 2:
            values, V = np.add.outer(values, values).ravel(), np.asarray(np.kron(V, V))
        null, Z = V[:, values == 0], V[:, values > 0] / np.sqrt(values[values > 0])
        self.Q, R = np.linalg.qr(A @ null)
        self.F = null @ np.linalg.inv(R)
        Z -= self.F @ (self.Q.T @ A @ Z)
        U, sigma, Vt = np.linalg.svd(A @ Z, full_matrices=False)
        rank = min(int(np.sum(sigma > 1e-14 * sigma[0])), len(A) - null.shape[1])
        self.U = U[:, :rank] - self.Q @ (self.Q.T @ U[:, :rank])  # rounding leaves some Q in the last vectors
        self.sigma, self.Z = sigma[:rank], Z @ Vt[:rank].T
        exponents = np.arange(2 * np.log10(sigma[0]) + 4, 2 * np.log10(sigma[rank - 1]) - 4, -1 / 8)
        self.alphas = np.r_[10**exponents, 0]

    def gains(self, alphas: Array) -> Array:
        """A row for each alpha, which takes Uᵀb to the coordinates in Z."""
        return np.asarray(self.sigma / (self.sigma**2 + alphas[:, None]))

    def path(self, b: Array, alphas: Array) -> Array:
        """A row for each alpha."""
        return np.asarray((self.gains(alphas) * (b @ self.U)) @ self.Z.T + self.F @ (b @ self.Q))

    def errors(self, B: Array, X: Array) -> Array:
        """For each column of B and each of `alphas`, relative to the truth. X may have a single column."""
        truths = np.broadcast_to(X.reshape(len(X), -1), (len(X), B.shape[1])).T
        return np.array(
            [
                np.linalg.norm(self.path(b, self.alphas) - x, axis=1) / np.linalg.norm(x)
                for b, x in zip(B.T, truths, strict=True)
            ]
        )
