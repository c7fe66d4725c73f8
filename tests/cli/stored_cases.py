"""The inputs and commands with which release 0.1.0 wrote tests/fixtures/0.1.0.

The stored files hold hashes of both, so neither may change. The inputs are made by integer arithmetic and
divided by powers of two, which gives the same bits on every machine.
"""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

STORED = Path(__file__).parents[1] / "fixtures/0.1.0"


def integers(seed: int, *shape: int) -> NDArray[np.int64]:
    """Pseudo-random integers from -8 to 8, by two rounds of squaring modulo a prime."""
    prime = 2**31 - 1
    state = 48271 * (np.arange(np.prod(shape), dtype=np.int64) + 100_003 * seed) % prime
    for _ in range(2):
        state = (state * state + 12345) % prime
    return (state % 17 - 8).reshape(shape)


def decaying(seed: int, m: int, n: int, rank: int) -> NDArray[np.float64]:
    """A matrix whose singular values fall about as 1 / k, and whose rows and columns are of like size."""
    return (integers(seed, m, rank) * (256 // np.arange(1, rank + 1))) @ integers(seed + 1, rank, n) / 2**14


def make_inputs() -> dict[str, NDArray[np.float64]]:
    A, wide, low_rank = decaying(1, 72, 36, 48), decaying(3, 14, 36, 20), decaying(5, 400, 390, 3)
    truth = np.cumsum(integers(7, 36)) / 16
    tall, very_wide = decaying(20, 512, 24, 32), decaying(22, 16, 20000, 20)
    graded = A[:30, :12] * 2.0 ** (-3 * np.arange(12))
    i, j = np.indices((40, 24))
    timestamped = (i * i + 7 * i * j + 3 * j * j + j) % 41 - 20.0
    timestamped[:, 3] = 1.7e12 + 1e10 * i[:, 0]
    return {
        "A": A,
        "b": A @ truth + integers(8, 72) / 32,
        "B": np.c_[A @ truth, A @ truth[::-1]] + integers(9, 72, 2) / 32,
        "truth": truth,
        "w": (10 + integers(10, 72)) / 8,
        "prior": integers(11, 36) / 8,
        "H": decaying(12, 10, 36, 48),
        "h": integers(14, 10) / 4,
        "square": A[:24, :20],
        "square_b": A[:24, :20] @ truth[:20] + integers(15, 24) / 32,
        "wide": wide,
        "wide_b": wide @ truth + integers(16, 14) / 32,
        "tall": tall,  # has more rows than probes, so that traces are sampled
        "tall_b": tall @ truth[:24] + integers(24, 512) / 8,
        "very_wide": very_wide,
        "very_wide_b": integers(25, 16) / 4,
        "large": decaying(26, 130, 110, 110),  # has more columns than Lanczos has vectors
        "large_b": integers(28, 130) / 4,
        "centred": wide - np.roll(wide, 1, axis=1),  # blind to constants, as differences are
        "graded": graded,
        "graded_b": integers(17, 30) / 4,
        "low_rank": low_rank,
        "low_rank_b": low_rank[:, 0] + integers(18, 400) / 32,
        "tiny": np.array([[1.0, 1], [1, 0], [0, 1], [2, 1]]),
        "tiny_b": np.array([3.0, 1, -1, 2]),
        "tiny_H": np.array([[1.0, 2], [3, 1]]),
        "tiny_h": np.array([1.0, 5]),
        "timestamped": timestamped,
        "timestamped_b": timestamped[:, :3].sum(axis=1),
    }


INPUTS = make_inputs()
TABLE = "u,kind,v,y\n" + "".join(
    f"{u},{('oak', 'ash', 'elm')[k % 3]},{v},{2 * u - v + 5 * (k % 3) + noise / 4}\n"
    for u, k, v, noise in integers(19, 30, 4)
)


def write_inputs(directory: Path, command: str) -> None:
    """Writes the input files that the command names."""
    for word in command.split():
        name = word.removesuffix(".npy")
        if word.endswith(".npy") and name in INPUTS:
            np.save(directory / word, INPUTS[name])
        elif word == "table.csv":
            (directory / word).write_text(TABLE)


@dataclass(frozen=True)
class Checkpoint:
    """A run of `tikho solve` that was stopped, and how far its progress line had come."""

    arguments: str
    pause: int  # the one at which it stopped, counted from 0
    phase: str = "reduce"
    percent: int = 0
    iteration: int = 0
    processes: int = 1
    limits: str = ""  # options of the stopped run that the resumed one need not repeat


ALPHAS = "--alpha 0.002,0.01,0.05,0.25,1,5"
WEIGHTED = "--weights w.npy --intercept"
ERROR_BARS = "--alpha 0.5 --noise-std 0.125 --uncertainty --ensemble 6"

# Finished dense reductions, which only as many processes as wrote them can use.
REDUCTIONS = {
    "svd-whole": Checkpoint("square.npy square_b.npy --method svd --select loo", 2, percent=100, processes=2),
    "svd-tall": Checkpoint(f"A.npy B.npy --method svd --select gcv {WEIGHTED}", 4, percent=100),
    "svd-wide": Checkpoint("wide.npy wide_b.npy --method svd --rank 1:10", 3, percent=100),
    "svd-wide-triangle": Checkpoint(
        "very_wide.npy very_wide_b.npy --method svd --alpha 2", 4, percent=100, limits="--memory 14M"
    ),
    "svd-penalty": Checkpoint("A.npy b.npy --method svd --penalty diff2 --select gcv", 3, percent=100),
    "svd-graded": Checkpoint("graded.npy graded_b.npy --method svd --alpha 0", 4, percent=100),
    "svd-sketch": Checkpoint("low_rank.npy low_rank_b.npy --select gcv", 2, "expand"),
    "gram-tall": Checkpoint("tall.npy tall_b.npy --method gram --select gcv", 3, percent=100, processes=2),
    "gram-wide": Checkpoint(f"wide.npy wide_b.npy --method gram --select gcv {ALPHAS}", 4, percent=100),
    "svd-folds": Checkpoint(
        f"square.npy square_b.npy --method svd --folds 5 --shuffle {ALPHAS}", 16, "validate", 60
    ),
    "svd-bounds": Checkpoint("wide.npy wide_b.npy --method svd --alpha 0.5 --lower 0", 4, "expand"),
    "svd-expand": Checkpoint(f"square.npy square_b.npy --method svd {ERROR_BARS}", 4, "expand"),
}

# Iterations, which any number of processes can continue.
ITERATIONS = {
    "partial": Checkpoint(
        "A.npy B.npy --method partial --rank auto --select gcv", 1, iteration=52, processes=2
    ),
    "partial-vectors": Checkpoint(
        "large.npy large_b.npy --method partial --rank 7 --save-svd svd", 1, iteration=58
    ),
    "lsqr-basis": Checkpoint(
        f"A.npy B.npy --method lsqr --select quasi {ALPHAS} --truth truth.npy", 3, iteration=37
    ),
    "lsqr-no-basis": Checkpoint(
        f"A.npy b.npy --method lsqr --select quasi {ALPHAS}", 3, iteration=37, limits="--memory 44K"
    ),
    "lsqr-carried": Checkpoint(
        f"A.npy B.npy --method lsqr --alpha 0.03125 --prior prior.npy {WEIGHTED}",
        3,
        iteration=37,
        processes=2,
    ),
    "lsqr-probes": Checkpoint("tall.npy tall_b.npy --method lsqr --select gcv", 4, iteration=25),
    "lsqr-folds": Checkpoint(f"A.npy b.npy --method lsqr --folds 5 {ALPHAS} {WEIGHTED}", 28, "validate", 60),
    "lsqr-holdout": Checkpoint(
        f"A.npy b.npy --method lsqr --holdout H.npy h.npy {ALPHAS} {WEIGHTED}", 7, "expand"
    ),
    "lsqr-expand": Checkpoint(f"A.npy b.npy --method lsqr {ERROR_BARS}", 4, "expand"),
    "lsqr-bounds": Checkpoint("A.npy b.npy --method lsqr --alpha 0.5 --lower 0", 4, "expand"),
    "stacked-survey": Checkpoint("A.npy b.npy --method lsqr --penalty diff2 --alpha 0.5", 1, iteration=21),
    "stacked-null-space": Checkpoint(
        "centred.npy wide_b.npy --method lsqr --penalty diff1 --alpha 0.5", 2, iteration=37
    ),
    "stacked-jobs": Checkpoint("A.npy b.npy --method lsqr --penalty diff2 --alpha 0.5", 4, iteration=68),
    "stacked-probes": Checkpoint(
        "A.npy b.npy --method lsqr --penalty diff1 --select gcv --alpha 0.125,2,32",
        9,
        iteration=221,
        processes=2,
    ),
}

# Each of these has a test of its own.
OTHER_CHECKPOINTS = {
    "svd-unfinished": Checkpoint("A.npy b.npy --method svd --alpha 0.5", 1),
    "holdout": Checkpoint(
        "tiny.npy tiny_b.npy --holdout tiny_H.npy tiny_h.npy --alpha 1,2 --method lsqr", 2, "expand"
    ),
    "partial-uneven": Checkpoint(
        "timestamped.npy timestamped_b.npy --method partial --rank 5 --save-svd svd", 3, "expand"
    ),
}

CHECKPOINTS = REDUCTIONS | ITERATIONS | OTHER_CHECKPOINTS

# Each command writes the folder of its name.
FOLDERS = {
    "matrix-run": f"solve A.npy B.npy {ALPHAS} {WEIGHTED} --penalty diff1 --prior prior.npy --out matrix-run",
    "table-run": "solve table.csv --target y --categorical kind --alpha 0.5 --out table-run",
    "all-triplets": "solve square.npy square_b.npy --alpha 0.5 --save-svd all-triplets",
    "leading-triplets": f"solve A.npy b.npy --method partial --rank 6 {WEIGHTED} --save-svd leading-triplets",
    "generated": "generate shaw --size 16 --noise-level 0.01 --out generated",
    "finished-study": "bench A.npy b.npy --truth truth.npy --select gcv,loo --out finished-study",
}

# It was stopped after STUDY_ROWS of its six cases.
STOPPED_STUDY = (
    f"bench A.npy b.npy --truth truth.npy {ALPHAS} --method svd,gram --select gcv,loo,cv --out stopped-study"
)
STUDY_ROWS = 2
