"""Draws seeded combinations of covariates, penalties, grids and other options, and checks each against NumPy
at the parameters that tikho reported.

    python tests/python/combinations.py 0:1000
    python tests/python/combinations.py 0:200 --program
    python tests/python/combinations.py 17 --set storage=dense

With --program, each case is solved from files on 1 to 4 processes, and predicts for new rows.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
import warnings
from collections import Counter
from contextlib import suppress
from pathlib import Path

import numpy as np
import scipy.linalg
import scipy.sparse as sparse
from conftest import launch, program
from scipy.optimize import lsq_linear
from scipy.sparse.linalg import LinearOperator

import tikho

FLAG = [False, False, True]
TRAITS = {
    "storage": ["dense", "sparse", "operator"],
    "rows": [24, 70, 200],
    "targets": [1, 1, 3],
    "grid": ["line", "box", "volume", "mask"],
    "spacing": FLAG,
    "intercept": [False, True],
    "covariates": FLAG,
    "unpenalized": FLAG,
    "penalty": [
        *("identity", "diagonal", "zeros", "diff1", "diff2", "matrix"),
        *("auto", "axes", "auto diagonal", "map", "map and auto", "groups", "groups", "groups"),
    ],
    "noise": ["white", "white", "weights", "covariance", "ar1", "weights and ar1"],
    "choice": ["default", "default", "alpha", "folds", "holdout", "gcv", "loo", "reml", "shared"],
    "prior": FLAG,
    "standardize": FLAG,
    "extra": ["none", "none", "bounds", "uncertainty", "ensemble", "recover", "bounds and ensemble"],
    "method": ["auto", "auto", "auto", "svd", "lsqr", "factor"],
    "stopped": [False, False, False, True],
    "processes": [1, 2, 3, 4],
}
# What the manual says that a named method or an option cannot do.
DOCUMENTED = ("the method factor", "the method lsqr cannot handle")


class Case:
    """A problem, tikho's options for it, and the same as matrices for NumPy."""

    def __init__(self, seed, **fixed):
        self.seed, self.random = seed, np.random.default_rng(seed)
        drawn = {name: values[self.random.integers(len(values))] for name, values in TRAITS.items()}
        self.traits = drawn | fixed
        self.options = {"tol": 1e-9, "method": self["method"]}
        self.make_grid()
        self.make_data()
        self.make_noise()
        self.make_penalty()
        self.make_choice()
        self.make_extras()

    def __getitem__(self, trait):
        return self.traits[trait]

    def __str__(self):
        return f"seed {self.seed}: " + ", ".join(
            name if value is True else f"{name} {value}" for name, value in self.traits.items() if value
        )

    def make_grid(self):
        shape = {"line": (30,), "box": (5, 6), "volume": (3, 3, 4), "mask": (6, 7)}[self["grid"]]
        self.mask = self.random.random(shape) < 0.85 if self["grid"] == "mask" else np.ones(shape, bool)
        self.spacing = self.random.uniform(0.5, 3, len(shape)) if self["spacing"] else np.ones(len(shape))
        self.options |= {"mask": self.mask} if self["grid"] == "mask" else {"shape": shape}
        if self["spacing"]:
            self.options["spacing"] = self.spacing.tolist()
        self.n = int(self.mask.sum()) + 2 * self["unpenalized"]
        self.free = np.zeros(self.n, bool)
        if self["unpenalized"]:
            self.free[self.random.choice(self.n, 2, replace=False)] = True
            self.options["unpenalized"] = np.flatnonzero(self.free).tolist()

    def draw_rows(self, count):
        A = (self.random.standard_normal((count, self.n)) + 0.5) * (self.random.random((count, self.n)) < 0.5)
        Z = self.random.standard_normal((count, 2 * self["covariates"])) + 2
        noise = self.random.standard_normal((count, self["targets"]))
        return A, Z, A @ self.truth + 3 * Z.sum(1, keepdims=True) + 5 * self["intercept"] + 0.7 * noise

    def make_data(self):
        steps = self.random.standard_normal((2, self.n, self["targets"]))
        self.truth = 0.3 * (np.cumsum(steps[0], 0) + steps[1])
        self.A, self.Z, self.B = self.draw_rows(self["rows"])
        self.options["intercept"] = self["intercept"]
        if self["covariates"]:
            self.options["covariates"] = self.Z
        self.prior = self.random.uniform(0, 0.5, self.n) * self["prior"]
        if self["prior"]:
            self.options["prior"] = self.prior

    def make_noise(self):
        m = self["rows"]
        covariance, self.weights = np.eye(m), np.ones(m)
        if "weights" in self["noise"]:
            self.weights = self.options["weights"] = self.random.uniform(0.2, 5, m)
            self.weights[::11] *= self["noise"] != "weights"
        if "ar1" in self["noise"]:
            covariance, self.options["ar1"] = scipy.linalg.toeplitz(0.4 ** np.arange(m)), 0.4
        if self["noise"] == "covariance":
            root = self.random.standard_normal((m, 5))
            covariance = self.options["covariance"] = np.eye(m) + root @ root.T / 5
        self.whitening = np.linalg.inv(np.linalg.cholesky(covariance)) * np.sqrt(self.weights)

    def differences(self, order, axes):
        cells = np.full((*self.mask.shape, self.n), np.nan)
        cells[self.mask] = np.eye(self.n)[~self.free]
        rows = np.vstack(
            [np.diff(cells, order, axis).reshape(-1, self.n) / self.spacing[axis] ** order for axis in axes]
        )
        return rows[~np.isnan(rows).any(1)]

    def make_penalty(self):
        kind, axes = self["penalty"], range(self.mask.ndim)
        d = self.random.uniform(0.3, 3, self.n)
        d[3::9] *= kind != "zeros"
        L = (self.random.standard_normal((self.n - 4, self.n)) * ~self.free) / 5
        matrices = {"identity": np.diag(1.0 * ~self.free), "d": np.diag(d * ~self.free), "L": L}
        matrices |= {f"diff{order}": self.differences(order, axes) for order in (1, 2)}
        matrices |= {f"diff1{'xyz'[axis]}": self.differences(1, [axis]) for axis in axes}
        terms = {
            "diagonal": [("d", 2)],
            "zeros": [("d", 1)],
            "matrix": [("L", 1), ("identity", 0.3)],
            "auto": [("diff1", 1), ("identity", "auto")],
            "axes": [("diff2", 0.2)] + [(f"diff1{'xyz'[axis]}", "auto") for axis in axes],
            "auto diagonal": [("diff1", "auto"), ("d", "auto")],
            "map": [("diff1", 1), ("d", [0.1, 1, 10])],
            "map and auto": [("diff2", [0.3, 3]), ("diff1", 1), ("identity", "auto")],
            "groups": [("identity", 1)],
        }.get(kind, [(kind, 1)])
        self.terms = [(matrices[name], weight) for name, weight in terms]
        if kind == "groups":
            self.options["column_groups"] = self.random.permutation(self.n) % 3
        else:
            self.options["penalty"] = [({"d": d, "L": L}.get(name, name), weight) for name, weight in terms]
        self.deviations = np.ones(self.n)
        diagonal = kind in ("identity", "diagonal", "groups") or (
            kind == "zeros" and "bounds" not in self["extra"]
        )
        measurable = self["noise"] in ("white", "weights") and self["storage"] != "operator"
        if self["standardize"] and diagonal and measurable:
            self.options["standardize"] = True
            self.deviations = np.sqrt(np.diag(np.cov(self.A.T, aweights=self.weights, ddof=0)))

    def make_choice(self):
        choice = self["choice"]
        if choice == "holdout":
            A, Z, B = self.draw_rows(20)
            self.options |= {"holdout": (A, B)} | ({"holdout_covariates": Z} if self["covariates"] else {})
        elif choice in ("gcv", "loo", "reml"):
            self.options["select"] = choice
        elif choice == "alpha" and self["penalty"] != "groups":
            self.options["alpha"] = 0.7
        else:
            self.options |= {"folds": {"folds": 3}, "shared": {"shared": True}}.get(choice, {})

    def make_extras(self):
        self.lower = np.where(self.free | ("bounds" not in self["extra"]), -np.inf, 0)
        if "bounds" in self["extra"]:
            self.options["lower"] = 0
        if "ensemble" in self["extra"]:
            self.options["ensemble"] = 3
        if self["extra"] == "uncertainty":
            self.options["uncertainty"] = True
        if self["extra"] == "recover":
            self.options["recover"] = f"checkerboard:{2 * self.spacing.max()!s}"

    def checkerboard(self):
        """A cell belongs to the square that holds its centre."""
        centres = (np.indices(self.mask.shape).T + 0.5) * self.spacing
        squares = np.floor(centres / (2 * self.spacing.max())).sum(-1).T
        model = np.zeros(self.n)
        model[~self.free] = (1 - 2 * (squares % 2))[self.mask]
        return model

    def covariates_of(self, Z):
        return np.c_[np.ones((len(Z), int(self["intercept"]))), Z]

    def system(self, result, target):
        """The whitened [A, Z] above the penalty at the reported parameters."""
        if self["penalty"] == "groups":
            alphas = result.alphas.reshape(3, -1)[self.options["column_groups"], target]
            L = np.diag(np.sqrt(alphas) * ~self.free)
        else:
            reported = getattr(result, "penalty_weights", None)
            weights = [weight for _, weight in self.terms] if reported is None else reported
            L = np.vstack([weight * M for (M, _), weight in zip(self.terms, weights, strict=True)])
            L *= np.sqrt(np.atleast_1d(result.alpha)[target] or 1e-16)  # at 0, x is the limit
        Z = self.covariates_of(self.Z)
        return self.whitening @ np.c_[self.A, Z], np.c_[L * self.deviations, np.zeros((len(L), Z.shape[1]))]

    def minimise(self, data, L, b):
        stacked = np.vstack([data, L])
        side, norms = np.r_[self.whitening @ b, L[:, : self.n] @ self.prior], np.linalg.norm(stacked, axis=0)
        lower = np.r_[self.lower, np.full(len(norms) - self.n, -np.inf)]
        return lsq_linear(stacked / norms, side, (lower, np.inf), "bvls", 1e-15, max_iter=999).x / norms


class StopError(Exception):
    pass


def operator(A, products=np.inf):
    """Fails after so many products."""
    count = Counter()

    def multiply(M, x):
        count["products"] += 1
        if count["products"] > products:
            raise StopError
        return M @ x

    return LinearOperator(A.shape, lambda x: multiply(A, x), lambda y: multiply(A.T, y), dtype=float)


def solve_in_python(case, folder):
    options, convert = case.options, {"dense": np.asarray, "sparse": sparse.csr_matrix, "operator": operator}
    if case["stopped"] and case["storage"] == "operator":
        options = options | {"out": folder / "run", "checkpoint_every": 0, "resume": True}
        with suppress(StopError):
            return tikho.solve(operator(case.A, 10 ** case.random.uniform(2, 4)), case.B, **options)
    return tikho.solve(convert[case["storage"]](case.A), case.B, **options)


def command_line(case, folder):
    def word(value):
        if not isinstance(value, np.ndarray):
            return ",".join(map(str, value)) if isinstance(value, list) else str(value)
        path = folder / f"{len(os.listdir(folder))}.npy"
        np.save(path, value.astype(float))
        return str(path)

    sparse.save_npz(folder / "A.npz", sparse.csr_matrix(case.A))
    words = [word(case.A) if case["storage"] == "dense" else folder / "A.npz", word(case.B)]
    for name, value in case.options.items():
        flag = "--" + name.replace("_", "-")
        if name == "penalty":
            words += [f"{flag}={word(term)}*{word(weight)}" for term, weight in value]
        elif name == "holdout":
            words += [flag, *map(word, value)]
        elif name == "shape":
            words += [flag, "x".join(map(str, value))]
        elif name == "unpenalized":
            words += [flag, word([index + 1 for index in value])]
        elif isinstance(value, bool):
            words += [flag] * value
        else:
            words += [flag, word(value)]
    return [os.environ["TIKHO_PROGRAM"], "solve", *words, "--out", folder / "run", "--quiet"]


def stop_early(case, command, folder):
    """Leaves a checkpoint, unless the run ends first."""
    source, library = Path(__file__).parents[1] / "fixtures/stop_after.c", folder / "stop_after.so"
    subprocess.run(["cc", "-shared", "-fPIC", source, "-o", library, "-ldl"], check=True)
    preload = {"LD_PRELOAD": str(library), "STOP_AFTER": str(int(2 ** case.random.uniform(0, 5)))}
    words = [*map(str, command), "--checkpoint-every=0"]
    subprocess.run(words, env=os.environ | preload, capture_output=True, timeout=100, check=False)


def solve_by_program(case, folder):
    command = command_line(case, folder)
    if case["stopped"]:
        stop_early(case, command, folder)
    leaks = {"PETSC_OPTIONS": "-malloc_dump"}
    printed = launch([*command, "--resume"], case["processes"], env=os.environ | leaks)
    assert not re.search(r"^\[ *\d+\] *\d+ bytes", printed, re.MULTILINE), printed
    return tikho.load(folder / "run")


def distance(found, expected):
    return np.linalg.norm(found - expected) / max(np.linalg.norm(expected), 1e-6)


def errors_of_target(case, result, target):
    """Yields the name of each result, its relative error, and the most that is allowed."""

    def column(values):
        return np.reshape(values, (-1, case["targets"]))[:, target]

    data, L = case.system(result, target)
    b, n = case.B[:, target], case.n
    exact = case.minimise(data, L, b)
    fitted = np.c_[case.A, case.covariates_of(case.Z)] @ exact
    yield "fit", distance(case.whitening @ (b - column(result.residual)), case.whitening @ fitted), 1e-6
    if np.linalg.matrix_rank(np.vstack([data, L / (np.abs(L).max() or 1)])) < len(exact):
        return  # only the fit is unique
    yield "x", distance(column(result.x), exact[:n]), 1e-6
    if case["covariates"]:
        yield "covariates", distance(column(result.covariates), exact[-2:]), 1e-5
    if case["extra"] == "recover":
        recovered = case.minimise(data, L, case.A @ case.checkerboard())
        yield "recovered", distance(column(result.recovered), recovered[:n]), 1e-6
    if np.isnan(column(result.noise_std)[0]):
        return  # the fit leaves no residual, and so gives no error bars
    if case["extra"] == "uncertainty":
        inverse = np.linalg.inv(np.linalg.qr(np.vstack([data, L]), "r"))
        covariance, sampled = inverse @ inverse.T, getattr(result, "x_std_error", None) is not None
        resolution = np.diag(covariance @ data.T @ data)[:n]
        allowed = 0.4 if sampled else 1e-5
        yield "resolution", distance(1 + column(result.resolution), 1 + resolution), allowed
        if result.summary["rule"] != "decay":
            deviations = column(result.noise_std)[0] * np.sqrt(np.diag(covariance)[:n])
            yield "x_std", distance(column(result.x_std), deviations), allowed
    if "ensemble" in case["extra"] and not target:
        spread = result.ensemble.std(axis=0, ddof=1)
        yield "ensemble_std", distance(result.ensemble_std.ravel(), spread), 1e-9
        yield "members beyond the bounds", np.sum(result.ensemble < case.lower), 0


def prediction_error(case, result, folder):
    A, Z, _ = case.draw_rows(7)
    np.save(folder / "new.npy", A)
    np.save(folder / "newZ.npy", Z)
    covariates = ["--covariates", folder / "newZ.npy"] if case["covariates"] else []
    program("predict", folder / "run", folder / "new.npy", *covariates, "--out", folder / "predicted.npy")
    exact = [case.minimise(*case.system(result, target), b) for target, b in enumerate(case.B.T)]
    expected = np.c_[A, case.covariates_of(Z)] @ np.transpose(exact)
    return distance(np.load(folder / "predicted.npy").reshape(expected.shape), expected)


def outcome(case, by_program=False):
    """Gives "right", "documented refusal", or what went wrong."""
    with tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings():
        warnings.simplefilter("ignore", tikho.SolverWarning)
        try:
            result = (solve_by_program if by_program else solve_in_python)(case, Path(scratch))
        except (ValueError, AssertionError) as error:
            expected = case["method"] != "auto" and any(words in str(error) for words in DOCUMENTED)
            return "documented refusal" if expected else f"failed: {' '.join(str(error).split())[:300]}"
        errors = [error for t in range(case["targets"]) for error in errors_of_target(case, result, t)]
        if by_program:
            errors.append(("prediction", prediction_error(case, result, Path(scratch)), 1e-5))
    wrong = [f"{name} {error:.1e}" for name, error, allowed in errors if not error <= allowed]
    if not result.converged:
        return f"not converged on {result.summary['method']}: {', '.join(wrong)}"
    return f"wrong on {result.summary['method']}: {', '.join(wrong)}" if wrong else "right"


def seeds(text):
    ranges = [[int(end) for end in item.split(":")] for item in text.split(",")]
    return [seed for ends in ranges for seed in (range(*ends) if len(ends) > 1 else ends)]


def trait(text):
    name, value = text.split("=")
    return name, {str(known): known for known in TRAITS[name]}[value]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("seeds", type=seeds, help="such as 17, 3,5,8 or 0:1000, which ends at 999")
    parser.add_argument("--program", action="store_true", help="run TIKHO_PROGRAM under TIKHO_MPIEXEC")
    parser.add_argument("--set", type=trait, action="append", default=[], metavar="TRAIT=VALUE")
    arguments = parser.parse_args()
    tally = Counter()
    for seed in arguments.seeds:
        case = Case(seed, **dict(arguments.set))
        found = outcome(case, arguments.program)
        tally[found.split(":")[0]] += 1
        if ":" in found:
            print(f"{found} | {case}", flush=True)
    print(dict(tally))
    return bool(set(tally) - {"right", "documented refusal"})


if __name__ == "__main__":
    sys.exit(main())
