"""Small seeded problems for the differential test, with the options to solve them by.

A case is a sequence of named traits, such as rows=pinned. Each trait has a random stream of its own, so
that fixing one leaves the others as they were, as far as they still apply. Whatever makes a matrix
rank-deficient is exact in floating point: copies differ by powers of two.
"""

from __future__ import annotations

import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import scipy.sparse
from numpy.typing import NDArray

Array = NDArray[np.float64]

HELD_OUT_ROWS = 6
FOLDS = 3


class NotServedError(Exception):
    """A trait was fixed at a value that the rest of the case rules out."""


@dataclass
class Case:
    seed: int
    fixed: Mapping[str, str]
    traits: dict[str, str] = field(default_factory=dict)
    options: list[str] = field(default_factory=list)
    files: dict[str, Array] = field(default_factory=dict)
    A: Array = field(init=False)
    B: Array = field(init=False)
    weights: Array = field(init=False)
    row_factors: Array = field(init=False)  # what the rows of A and B were multiplied by
    units: Array = field(init=False)  # the size of a coefficient that moves b by about 1
    L: Array | None = None
    prior: Array = field(init=False)
    lower: Array = field(init=False)
    upper: Array = field(init=False)

    def stream(self, name: str) -> np.random.Generator:
        return np.random.default_rng([self.seed, zlib.crc32(name.encode())])

    def pick(self, name: str, **odds: float) -> str:
        """Draws a trait. A value whose odds are 0 does not apply to this case."""
        chances = np.array(list(odds.values()), dtype=float)
        drawn = str(self.stream(f"trait {name}").choice(list(odds), p=chances / chances.sum()))
        self.traits[name] = self.fixed.get(name, drawn)
        if not odds.get(self.traits[name]):
            raise NotServedError(f"{name}={self.traits[name]}")
        return self.traits[name]

    def has(self, name: str) -> bool:
        return self.traits[name] != "none"

    def file(self, name: str, values: Array, sparse: bool = False) -> str:
        name += ".npz" if sparse else ".npy"
        self.files[name] = values
        return name

    def write(self, folder: Path) -> None:
        for name, values in self.files.items():
            if name.endswith(".npz"):
                scipy.sparse.save_npz(folder / name, scipy.sparse.csr_matrix(values))
            else:
                np.save(folder / name, values)

    @property
    def processes(self) -> int:
        return int(self.traits["processes"])

    @property
    def description(self) -> str:
        traits = " ".join(f"{name}={value}" for name, value in self.traits.items() if value != "none")
        return f"{self.A.shape[0]}x{self.A.shape[1]} {traits}"


def some(rng: np.random.Generator, size: int, most: int) -> NDArray[np.int64]:
    """From 1 to `most` different indices below `size`."""
    return rng.permutation(size)[: rng.integers(1, max(1, min(most, size)) + 1)]


def decades(rng: np.random.Generator, most: float) -> float:
    """A number of decades; the extreme is drawn often."""
    return float(most) if rng.random() < 0.3 else rng.uniform(most / 4, most)


def draw_sizes(case: Case) -> tuple[int, int]:
    rng = case.stream("sizes")
    shape = case.pick("shape", tall=9, square=3, wide=4, tiny=2, larger=1)
    short = int(rng.integers(26, 41) if shape == "larger" else rng.integers(3, 13))
    long = short + int(rng.integers(1, 4 * short))
    if shape == "tiny":
        return int(rng.integers(1, 5)), int(rng.integers(1, 4))
    return {"square": (short, short), "wide": (short, min(long, 24))}.get(shape, (long, short))


def draw_entries(case: Case, m: int, n: int) -> Array:
    """Entries of order 1."""
    rng = case.stream("entries")
    A = rng.normal(size=(m, n))
    entries = case.pick("entries", normal=5, positive=1, scattered=3, correlated=1)
    if entries == "positive":
        return np.abs(A)
    if entries == "scattered":
        return A * (rng.random((m, n)) < max(0.3, 2 / min(m, n)))
    if entries == "correlated":
        rotation = np.linalg.qr(rng.normal(size=(n, n)))[0]
        return np.asarray(A * np.geomspace(1, 10 ** -rng.uniform(1, 5), n) @ rotation)
    return A


def scale_columns(case: Case, A: Array) -> None:
    rng, n = case.stream("columns"), A.shape[1]
    columns = case.pick("columns", even=6, large=3, small=3, both=1, geometric=3, timestamps=2)
    span, scales = decades(rng, 16), np.ones(n)
    if columns in ("large", "small"):
        scales[some(rng, n, 3)] = 10 ** (span if columns == "large" else -span)
    elif columns == "both":
        scales[some(rng, n, 2)] = 10 ** (span / 2)
        scales[some(rng, n, 2)] = 10 ** (-span / 2)
    elif columns == "geometric":
        scales = rng.permutation(np.logspace(0, span, n)) / 10 ** (span * rng.choice([0, 0.5, 1]))
    elif columns == "timestamps":
        for j in some(rng, n, 2):
            scales[j] = 10 ** rng.uniform(6, 11)
            A[:, j] = 1.7e12 / scales[j] + rng.random(len(A))
    A *= scales
    case.units = 1 / scales


def make_deficient(case: Case, A: Array) -> None:
    rng, (m, n) = case.stream("deficiency"), A.shape
    kind = case.pick(
        "deficiency", none=12, duplicate=2 * (n > 1), zero=n > 1, constant=1, one_hot=2 * (n > 2)
    )
    j, *others = rng.permutation(n)
    if kind == "duplicate":
        factor = 2.0 ** rng.choice([0, np.round(np.log2(case.units[others[0]] / case.units[j]))])
        A[:, j], case.units[j] = factor * A[:, others[0]], case.units[others[0]] / factor
    elif kind in ("zero", "constant"):
        A[:, j] = 0 if kind == "zero" else rng.uniform(0.5, 4) / case.units[j]
    elif kind == "one_hot":
        group = others[: rng.integers(2, min(n - 1, 5) + 1)]
        A[:, group] = np.eye(len(group))[rng.integers(len(group), size=m)] / case.units[group]


def draw_targets(case: Case, A: Array) -> Array:
    rng, (m, n) = case.stream("targets"), A.shape
    count = 1 if case.pick("targets", none=5, several=1) == "none" else int(rng.integers(2, 4))
    noise, X = rng.normal(size=(m, count)), rng.normal(size=(n, count))
    kind = case.pick("b", random=6, model=10, exact=1, unit_model=1)
    if kind == "random":
        return noise
    if kind == "unit_model":
        return np.asarray(A @ X + 1e-2 * np.std(A @ X) * noise)
    level = 0 if kind == "exact" else 10 ** rng.uniform(-4, 0)
    return np.asarray(A @ (case.units[:, None] * X) + level * noise)


def draw_weights(case: Case) -> Array:
    """Some kinds also change the rows that they pin."""
    rng, (m, n) = case.stream("rows"), case.A.shape
    several = m > 2
    rows = case.pick(
        "rows",
        none=14,
        mild=3,
        zeros=2 * several,
        pinned=4,
        pinned_sparse=1,
        pinned_twice=several,
        pinned_in_conflict=0.5 * several,
        pinned_majority=several,
        light=2,
        geometric=2,
    )
    weights: Array = np.ones(m)
    if rows != "none" and rng.random() >= 0.5:
        weights[:] = rng.uniform(0.2, 5, m)
    span, few = decades(rng, 30), some(rng, m, min(3, m - 1))
    if rows == "mild":
        weights[:] = rng.uniform(0.2, 5, m)
    elif rows == "zeros":
        weights[some(rng, m, m // 3)] = 0
    elif rows == "pinned":
        weights[few] *= 10**span
    elif rows == "pinned_sparse":
        for i in few:
            case.A[i] *= np.isin(np.arange(n), some(rng, n, 2))
        weights[few] *= 10**span
    elif rows in ("pinned_twice", "pinned_in_conflict"):
        first, second = rng.permutation(m)[:2]
        case.A[second] = case.A[first]
        case.B[second] = case.B[first if rows == "pinned_twice" else second]
        weights[[first, second]] *= 10**span
    elif rows == "pinned_majority":
        weights[rng.permutation(m)[: m // 2 + 1]] *= 10**span
    elif rows == "light":
        weights[some(rng, m, m // 2)] /= 10**span
    elif rows == "geometric":
        weights = rng.permutation(np.logspace(0, span, m)) / 10 ** (span * rng.choice([0, 0.5, 1]))
    return weights


def apply_weights(case: Case, weights: Array) -> None:
    weighted, positive = case.has("rows"), bool(weights.all())
    case.weights, case.row_factors = weights, np.ones(len(weights))
    given = case.pick("given_as", none=not weighted, weights=2 * weighted, factors=weighted and positive)
    if given == "weights":
        case.options += ["--weights", case.file("weights", weights)]
    elif given == "factors":
        case.weights, case.row_factors = np.ones(len(weights)), 2 ** np.round(np.log2(weights) / 2)
        case.A, case.B = case.A * case.row_factors[:, None], case.B * case.row_factors[:, None]


def draw_penalty(case: Case) -> None:
    rng, n = case.stream("penalty"), case.A.shape[1]
    general = case.traits["method"] != "partial" and n > 2
    kind = case.pick(
        "penalty",
        none=11,
        diff1=2 * general,
        diff2=general,
        stacked=general,
        matrix=general,
        diagonal=general,
    )
    if kind in ("diff1", "diff2"):
        case.L = np.diff(np.eye(n), int(kind[-1]), axis=0)
        case.options += ["--penalty", kind]
    elif kind == "stacked":
        case.L = np.vstack([np.diff(np.eye(n), axis=0), 0.125 * np.eye(n)])
        case.options += ["--penalty", "diff1", "--penalty", "identity*0.125"]
    elif kind == "matrix":
        case.L = rng.normal(size=(rng.integers(max(2, n - 3), n + 4), n))
    elif kind == "diagonal":
        in_units = rng.random() < 0.5
        case.L = np.diag(rng.uniform(0.1, 10, n) / (case.units if in_units else 1))
    if case.L is not None and kind in ("matrix", "diagonal"):
        case.options += ["--penalty", case.file("L", case.L, sparse=rng.random() < 0.5)]
    if case.pick("standardize", none=4, yes=kind == "none") == "yes":
        case.options.append("--standardize")


def draw_prior(case: Case) -> None:
    rng, n = case.stream("prior"), case.A.shape[1]
    kind = case.pick("prior", none=16, file=3, number=1)
    case.prior = {"none": np.zeros(n), "file": case.units * rng.normal(size=n), "number": np.full(n, 0.5)}[
        kind
    ]
    if kind != "none":
        case.options += ["--prior", "0.5" if kind == "number" else case.file("prior", case.prior)]


def draw_grid(case: Case) -> None:
    rng, method = case.stream("grid"), case.traits["method"]
    truncates, descends = method != "lsqr", method not in ("lsqr", "partial") and case.L is None
    kind = case.pick(
        "grid",
        zero=4,
        alpha=6,
        alphas=4,
        automatic=5,
        rank=truncates,
        ranks=0.5 * truncates,
        both=0.5 * truncates,
        steps=0.3 * descends,
    )
    alpha = 10 ** (rng.uniform(-4, 2) if rng.random() < 0.8 else rng.uniform(-24, 24))
    alphas = [f"{alpha * 30.0**power:.3g}" for power in range(-2, 3)] + ["0"] * (rng.random() < 0.3)
    rank = str(rng.integers(1, min(case.A.shape) + 1))
    case.options += {
        "zero": ["--alpha", "0"],
        "alpha": ["--alpha", alphas[2]],
        "alphas": ["--alpha", ",".join(alphas)],
        "automatic": [],
        "rank": ["--rank", rank],
        "ranks": ["--rank", "auto"],
        "both": ["--rank", rank, "--alpha", alphas[2]],
        "steps": ["--steps", str(rng.integers(1, 1000))],
    }[kind]


def draw_bounds(case: Case) -> None:
    rng, n = case.stream("bounds"), case.A.shape[1]
    served = case.traits["grid"] in ("zero", "alpha", "alphas", "automatic")
    kind = case.pick("bounds", none=14, non_negative=2 * served, upper=0.5 * served, box=1.5 * served)
    case.lower, case.upper = np.full(n, -np.inf), np.full(n, np.inf)
    if kind == "non_negative":
        case.lower = np.zeros(n)
        case.options += ["--lower", "0"]
    if kind in ("upper", "box"):
        case.upper = np.where(rng.random(n) < 0.8, case.units * rng.uniform(0, 1, n), np.inf)
        case.options += ["--upper", case.file("upper", case.upper)]
    if kind == "box":
        case.lower = np.where(rng.random(n) < 0.8, case.units * rng.uniform(-1, 0, n), -np.inf)
        case.options += ["--lower", case.file("lower", case.lower)]


def draw_rule(case: Case, held_A: Array, held_B: Array) -> None:
    method, grid = case.traits["method"], case.traits["grid"]
    chooses = grid in ("alphas", "automatic", "ranks")
    spectral = chooses and not (method == "lsqr" and case.L is not None)
    rule = case.pick(
        "rule",
        none=not chooses,
        auto=8 * chooses,
        loo=4 * chooses,
        gcv=2 * chooses,
        cv=2 * (chooses and int(np.count_nonzero(case.weights)) >= 2 * FOLDS),
        holdout=2 * chooses,
        decay=spectral,
        reml=0.5 * (spectral and grid != "ranks"),
        path=grid == "alphas",
        **dict.fromkeys(["rgcv", "mgcv", "discrepancy", "upre", "lcurve", "quasi"], 0.5 * chooses),
    )
    if rule == "cv":
        case.options += ["--folds", str(FOLDS)]
    elif rule == "holdout":
        case.options += ["--holdout", case.file("held_A", held_A), case.file("held_B", held_B)]
    elif rule == "path":
        case.options += ["--select", "none", "--save-path"]
    elif rule not in ("none", "auto"):
        case.options += ["--select", rule]


def draw_extra(case: Case) -> None:
    traits = case.traits
    chosen = traits["rule"] != "path"
    gaussian = traits["grid"] in ("zero", "alpha", "alphas", "automatic") and not case.has("bounds")
    extra = case.pick(
        "extra",
        none=15,
        uncertainty=2 * (chosen and gaussian),
        recover=1.5 * chosen,
        save_svd=1.5 * (traits["method"] != "lsqr" and case.L is None),
    )
    if extra == "uncertainty":
        case.options.append("--uncertainty")
    elif extra == "recover":
        model = case.units * case.stream("model").normal(size=len(case.units))
        case.options += ["--recover", case.file("model", model)]
    elif extra == "save_svd":
        case.options += ["--save-svd", "svd"]
    needs_noise = extra == "uncertainty" or traits["rule"] in ("discrepancy", "upre")
    if case.pick("noise_std", none=9 * (not needs_noise), given=1) == "given":
        case.options += ["--noise-std", "0.1"]


def draw(seed: int, fixed: Mapping[str, str] | None = None) -> Case:
    """The case of a seed. It combines only what the manual says is served."""
    case = Case(seed, fixed or {})
    method = case.pick("method", auto=10, svd=3, gram=2, lsqr=3.5, partial=1.5)
    case.pick("processes", **{"1": 17, "2": 1.2, "3": 1, "4": 0.8})
    m, n = draw_sizes(case)
    A = draw_entries(case, m + HELD_OUT_ROWS, n)
    scale_columns(case, A)
    make_deficient(case, A)
    B = draw_targets(case, A)
    case.A, case.B = A[:m], B[:m]
    apply_weights(case, draw_weights(case))
    sparse = case.pick("storage", dense=3, sparse=2) == "sparse"
    case.options[:0] = [case.file("A", case.A, sparse), case.file("B", case.B), "--method", method]
    if case.pick("intercept", none=2, yes=1 + 3 * (case.traits["deficiency"] == "one_hot")) == "yes":
        case.options.append("--intercept")
    draw_penalty(case)
    draw_prior(case)
    draw_grid(case)
    draw_bounds(case)
    draw_rule(case, A[m:], B[m:])
    draw_extra(case)
    case.pick("memory", none=5, least=method == "auto")
    return case
