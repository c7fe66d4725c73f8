"""Regularised least squares in decimal arithmetic of several hundred digits, as a reference.

It shares no method with tikho. It forms the normal equations, which so many digits can afford, and solves
them by elimination. A minimiser that is not unique is taken as a limit: alpha = 0 stands for a tiny alpha,
which gives the least penalty, and a far smaller ridge settles what that leaves open.
"""

from __future__ import annotations

import decimal
import itertools
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Exact = NDArray[Any]  # of Decimal

# The eigenvalues of the normal matrices here lie between 1e-80 and 1e70.
DIGITS = 480
TINY_ALPHA = Decimal("1e-120")
RIDGE = Decimal("1e-300")
NEGLIGIBLE = Decimal("1e-210")  # between the effects of those two


def precision() -> Any:
    """The context that everything in this module must be called in."""
    return decimal.localcontext(decimal.Context(prec=DIGITS))


def exact(values: ArrayLike) -> Exact:
    return np.asarray(np.frompyfunc(Decimal, 1, 1)(np.asarray(values, dtype=float)), dtype=object)


def rounded(values: Any) -> NDArray[np.float64]:
    return np.asarray(values, dtype=float)


def identity(n: int) -> Exact:
    return exact(np.eye(n))


def factor(K: Exact) -> tuple[Exact, Exact]:
    """K = R^T diag(d) R with R unit upper triangular, for a positive definite K."""
    R, d = identity(len(K)), K.diagonal().copy()
    for j in range(len(K)):
        row = K[j, j:] - (R[:j, j] * d[:j]) @ R[:j, j:]
        d[j], R[j, j:] = row[0], row / row[0]
    return R, d


def forward(R: Exact, B: Exact) -> Exact:
    """R^-T B, for a unit upper triangular R."""
    X = B.copy()
    for j in range(1, len(R)):
        X[j] = X[j] - R[:j, j] @ X[:j]
    return X


def backward(R: Exact, B: Exact) -> Exact:
    """R^-1 B."""
    return forward(R.T[::-1, ::-1], B[::-1])[::-1]


def solve(K: Exact, B: Exact) -> Exact:
    R, d = factor(K)
    return backward(R, (forward(R, B).T / d).T)


def eigenpairs(S: Exact) -> tuple[Exact, Exact]:
    """Cyclic Jacobi for a semidefinite S, largest value first. Its relative stopping test resolves the
    small values of a graded matrix (Demmel and Veselic, 1992)."""
    S, V, rotated = S.copy(), identity(len(S)), True
    while rotated:
        rotated = False
        for p, q in itertools.combinations(range(len(S)), 2):
            if S[p, q] ** 2 <= Decimal("1e-160") * max(abs(S[p, p] * S[q, q]), NEGLIGIBLE):
                continue
            theta = (S[q, q] - S[p, p]) / (2 * S[p, q])
            tangent = (1 / (abs(theta) + (theta * theta + 1).sqrt())).copy_sign(theta)
            cosine = 1 / (tangent * tangent + 1).sqrt()
            sine, rotated = tangent * cosine, True
            for M in (S, S.T, V.T):
                M[p], M[q] = cosine * M[p] - sine * M[q], sine * M[p] + cosine * M[q]
    order = np.argsort(-S.diagonal())
    return S.diagonal()[order], V[:, order]


def minimise_in_box(K: Exact, g: Exact, lower: Exact, upper: Exact, start: Exact) -> Exact:
    """Minimises x^T K x / 2 - g^T x by the active-set method of Stark and Parker (1995). It ends where the
    optimality conditions hold, so the start changes only the work."""
    x = np.minimum(np.maximum(start, lower), upper)
    free = (x > lower) & (x < upper)
    for _ in range(100 * len(x)):
        goal = x.copy()
        if free.any():
            goal[free] += solve(K[np.ix_(free, free)], (g - K @ x)[free])
        limit = np.minimum(np.maximum(goal, lower), upper)
        if blocked := [((limit[j] - x[j]) / (goal[j] - x[j]), j) for j in np.flatnonzero(limit != goal)]:
            step, j = min(blocked)
            x = np.minimum(np.maximum(x + step * (goal - x), lower), upper)
            x[j], free[j] = limit[j], False
            continue
        x, descent = goal, g - K @ goal
        pull = np.where(free, 0, np.where(x == lower, descent, -descent))
        if pull.max() <= RIDGE * Decimal("1e-80"):
            return np.asarray(x)
        free[pull.argmax()] = True
    raise ArithmeticError("the reference's active set does not settle")


def perturbed(values: NDArray[np.float64], seed: int) -> Exact:
    """Moves each entry by up to two units in its last place. Entries that differ by a sign or a power of two
    move alike, which keeps duplicates, constants and zeros what they are."""
    mantissas, which = np.unique(np.abs(np.frexp(values)[0]), return_inverse=True)
    shifts = np.random.default_rng(seed).uniform(-2, 2, len(mantissas)) * np.finfo(float).eps
    return np.asarray(exact(values) * (1 + exact(shifts[which].reshape(values.shape))))


@dataclass(frozen=True)
class Problem:
    """Minimise sum w (A x + c - b)^2 + alpha |L (x - prior)|^2, for each column b of B."""

    A: Exact
    B: Exact
    weights: Exact
    prior: Exact
    L: Exact | None = None
    intercept: bool = False
    standardize: bool = False

    def mean(self, values: Exact) -> Any:
        return self.weights @ values / self.weights.sum()

    @cached_property
    def centred(self) -> Exact:
        return np.asarray(self.A - self.mean(self.A)) if self.intercept else self.A

    @cached_property
    def gram(self) -> Exact:
        gram = (self.A.T * self.weights) @ self.A
        if self.intercept:
            gram -= self.weights.sum() * np.outer(self.mean(self.A), self.mean(self.A))
        return np.asarray(gram)

    @cached_property
    def pull(self) -> Exact:
        """The right-hand sides of the normal equations for x - prior."""
        return np.asarray(self.centred.T @ ((self.B.T - self.A @ self.prior) * self.weights).T)

    @cached_property
    def penalty(self) -> Exact:
        if self.L is not None:
            return np.asarray(self.L.T @ self.L)
        if not self.standardize:
            return identity(len(self.prior))
        variances = self.mean((self.A - self.mean(self.A)) ** 2)
        return np.asarray(identity(len(self.prior)) * np.where(variances > NEGLIGIBLE, variances, 1))

    def normal_matrix(self, alpha: float) -> Exact:
        penalty = (Decimal(alpha) or TINY_ALPHA) * self.penalty
        return np.asarray(self.gram + penalty + RIDGE * identity(len(self.prior)))

    def is_unique(self, alpha: float) -> bool:
        """Whether the objective is strictly convex."""
        K = self.gram + Decimal(alpha) * self.penalty + RIDGE * identity(len(self.prior))
        return bool(factor(K)[1].min() > NEGLIGIBLE)

    def solutions(self, alpha: float) -> Exact:
        return np.asarray(self.prior[:, None] + solve(self.normal_matrix(alpha), self.pull))

    def bounded(
        self, target: int, alpha: float, box: tuple[Exact, Exact], near: Exact, units: Exact
    ) -> Exact:
        """Of the minimisers within the bounds, the nearest to `near` in the given units."""
        K = self.gram + Decimal(alpha) * self.penalty
        ridge = RIDGE / units**2
        g = self.pull[:, target] + K @ self.prior + ridge * near
        return minimise_in_box(K + identity(len(near)) * ridge, g, *box, near)

    @cached_property
    def spectrum(self) -> tuple[Exact, Exact, int]:
        """The squared generalised singular values, their vectors, and how many lead unpenalised."""
        n = len(self.prior)
        R, d = factor(self.penalty + Decimal("1e-200") * identity(n))
        basis = backward(R, identity(n) / np.sqrt(d))
        values, vectors = eigenpairs(basis.T @ self.gram @ basis)
        return values, basis @ vectors, int((values > Decimal("1e115")).sum())

    def splits_tie(self, rank: int) -> bool:
        values, _, unpenalised = self.spectrum
        pair = values[unpenalised:][max(rank - 1, 0) : rank + 1]
        return len(pair) == 2 and pair[1] > TINY_ALPHA and pair[1] > pair[0] * Decimal("0.99999999")

    def filtered(self, alpha: float, rank: int | None, steps: int | None) -> Exact:
        """The solutions under a truncation, or after steps of gradient descent."""
        values, vectors, unpenalised = self.spectrum
        kept = int((values > TINY_ALPHA).sum())
        kept = kept if rank is None else min(kept, unpenalised + rank)
        values, vectors = values[:kept], vectors[:, :kept]
        gains = 1 / (values + Decimal(alpha))
        if steps is not None and kept:
            gains *= 1 - (1 - values / values[0]) ** steps
        return np.asarray(self.prior[:, None] + (vectors * gains) @ (vectors.T @ self.pull))

    def intercepts(self, X: Exact) -> Any:
        return self.mean(self.B - self.A @ X) if self.intercept else 0

    def residuals(self, X: Exact) -> Exact:
        return np.asarray(self.B - self.A @ X - self.intercepts(X))

    def leverages(self, alpha: float) -> Exact:
        R, d = factor(self.normal_matrix(alpha))
        spread = (1 / d) @ forward(R, self.centred.T) ** 2
        return np.asarray(self.weights * (spread + self.intercept / self.weights.sum()))

    def posterior(self, alpha: float) -> tuple[Exact, Exact]:
        """The variances for unit noise, and the diagonal of the resolution matrix."""
        inverse = solve(self.normal_matrix(alpha), identity(len(self.prior)))
        return inverse.diagonal(), (inverse * self.gram).sum(axis=1)

    def prior_variances(self, alpha: float) -> Exact:
        """The part of those variances that is due to the prior."""
        K = self.normal_matrix(alpha)
        inverse = solve(K, identity(len(self.prior)))
        return np.asarray((inverse @ (K - self.gram) * inverse).sum(axis=1))

    def gcv(self, alpha: float) -> Exact | None:
        """None where the fit interpolates, and the score is 0/0."""
        rows = np.count_nonzero(self.weights)
        freedom = rows - self.leverages(alpha).sum()
        if freedom < (NEGLIGIBLE if alpha else Decimal("0.5")):
            return None
        return np.asarray(rows * (self.weights @ self.residuals(self.solutions(alpha)) ** 2) / freedom**2)

    def leave_one_out(self, alpha: float) -> Exact | None:
        """None if, without some row, nothing predicts it."""
        slack = 1 - self.leverages(alpha)
        if slack.min() < NEGLIGIBLE:
            return None
        return np.asarray(self.mean((self.residuals(self.solutions(alpha)) / slack[:, None]) ** 2))

    def cross_validation(self, alpha: float, folds: int) -> Exact:
        errors = self.B.copy()
        for held in np.array_split(np.arange(len(self.A)), folds):
            weights = self.weights.copy()
            weights[held] = Decimal(0)
            rest = replace(self, weights=weights)
            errors[held] = rest.residuals(rest.solutions(alpha))[held]
        return np.asarray(self.mean(errors**2))

    def holdout(self, alpha: float, A: Exact, B: Exact) -> Exact:
        X = self.solutions(alpha)
        return np.asarray(((B - A @ X - self.intercepts(X)) ** 2).sum(axis=0) / len(A))
