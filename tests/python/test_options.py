"""Every option gives in Python what it gives in the program, down to the files of the saved folder."""

import json
import os
import pickle
import re
import resource
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sparse
from conftest import ROOT, assert_close, program, regression, ridge

import tikho

pytestmark = pytest.mark.filterwarnings("ignore::tikho.SolverWarning")

A, B = regression(targets=2)
random = np.random.default_rng(5)
ARRAYS = {
    "A": A,
    "B": B,
    "b": B[:, 0],
    "w": random.uniform(1, 2, 60),
    "labels": np.arange(60.0) % 4,
    "x": random.standard_normal(12),
    "image": np.arange(12.0).reshape(3, 4) / 10,
    "L": random.standard_normal((5, 12)),
    "A2": A[:20] + 0.01,
    "b2": B[:20, 0],
    "mask": np.arange(16).reshape(2, 2, 4) % 5 > 0,
    "bands": np.arange(12.0) // 5,
    "C": np.eye(30) + 0.5,
}
ARRAYS["w2"] = ARRAYS["w"][:20]
A_b, A_B, TABLE = (A, ARRAYS["b"]), (A, B), (Path("table.csv"),)
w, labels, x, image, L, A2, b2 = (ARRAYS[name] for name in ("w", "labels", "x", "image", "L", "A2", "b2"))

# The program's arguments, and the same in Python.
CASES = [
    ("A.npy b.npy", A_b, {}),
    (
        "A.npy B.npy --shared --all-targets --select gcv",
        A_B,
        {"shared": True, "all_targets": True, "select": "gcv"},
    ),
    (
        "A.npy B.npy --alpha 1,0.1 --rank 3:6 --save-path",
        A_B,
        {"alpha": [1, 0.1], "rank": range(3, 7), "save_path": True},
    ),
    ("A.npy b.npy --damp 1e-3:1:9 --select none", A_b, {"damp": "1e-3:1:9", "select": "none"}),
    ("A.npy b.npy --cutoff 0.5 --format mtx", A_b, {"cutoff": np.float32(0.5), "format": "mtx"}),
    ("A.npy b.npy --steps 1,10,100", A_b, {"steps": np.array([1, 10, 100])}),
    (
        "A.npy b.npy --folds 3 --shuffle --one-se --seed 9",
        A_b,
        {"folds": 3, "shuffle": True, "one_se": True, "seed": 9},
    ),
    ("A.npy b.npy --folds labels.npy --weights w.npy", A_b, {"folds": labels, "weights": w}),
    ("A.npy b.npy --holdout A2.npy b2.npy --intercept", A_b, {"holdout": (A2, b2), "intercept": True}),
    (
        "A.npy b.npy --sigma w.npy --noise-std 0.1 --uncertainty",
        A_b,
        {"sigma": w, "noise_std": 0.1, "uncertainty": True},
    ),
    (
        "A.npy b.npy --loss huber --standardize --quiet",
        A_b,
        {"loss": "huber", "standardize": True, "quiet": True},
    ),
    (
        "A.npy b.npy --penalty diff1*2 --penalty L.npy*0.5 --penalty identity --shape 3x4 --prior image.npy",
        A_b,
        {"penalty": [("diff1", 2), (sparse.csr_matrix(L), 0.5), "identity"], "shape": (3, 4), "prior": image},
    ),
    (
        "A.npy b.npy --penalty diff1 --mask mask.npy --spacing 1,2,0.5 --recover checkerboard:2",
        A_b,
        {"penalty": "diff1", "mask": ARRAYS["mask"], "spacing": (1, 2, 0.5), "recover": "checkerboard:2"},
    ),
    (
        "A.npy b.npy --penalty diff1x*auto --penalty diff1y*auto --penalty L.npy*0.1,1 "
        "--shape 3x4 --select reml",
        A_b,
        {
            "penalty": [("diff1x", "auto"), ("diff1y", "auto"), (L, [0.1, 1])],
            "shape": (3, 4),
            "select": "reml",
        },
    ),
    ("A.npy B.npy --column-groups bands.npy", A_B, {"column_groups": [*ARRAYS["bands"]]}),
    (
        "table.csv --target y --categorical =kind --column-groups c1,c2 --column-groups =k*",
        TABLE,
        {"target": "y", "categorical": "=kind", "column_groups": ["c1,c2", "=k*"]},
    ),
    (
        "A.npy b.npy --covariates w.npy --unpenalized 1,12 --penalty x.npy --holdout A2.npy b2.npy "
        "--holdout-covariates w2.npy",
        A_b,
        {
            "covariates": w,
            "unpenalized": [0, 11],
            "penalty": x,
            "holdout": (A2, b2),
            "holdout_covariates": w[:20],
        },
    ),
    (
        "A.npy b.npy --lower -0.5 --upper image.npy --ensemble 4",
        A_b,
        {"lower": -0.5, "upper": image, "ensemble": 4},
    ),
    (
        "A.npy B.npy --covariance C.npy --covariance C.npy --row-groups labels.npy",
        A_B,
        {"covariance": [ARRAYS["C"], sparse.csr_matrix(ARRAYS["C"])], "row_groups": labels},
    ),
    (
        "A.npy b.npy --ar1 auto --row-groups labels.npy --balance",
        A_b,
        {"ar1": "auto", "row_groups": labels, "balance": True},
    ),
    ("A.npy B.npy --truth x.npy --recover checkerboard", A_B, {"truth": x, "recover": "checkerboard"}),
    (
        "A.npy b.npy --method lsqr --tol 1e-9 --max-iter 500 --start x.npy --memory 1G --alpha 0.1",
        A_b,
        {"method": "lsqr", "tol": 1e-9, "max_iter": 500, "start": x, "memory": 2**30, "alpha": 0.1},
    ),
    (
        "--problem blur --size 6x5 --noise-level 0.1 --noise-correlation -0.3",
        (),
        {"problem": "blur", "size": (6, 5), "noise_level": 0.1, "noise_correlation": -0.3},
    ),
    (
        "table.csv --target y --drop c0 --categorical =kind --missing -999 --drop-missing --decimal point",
        TABLE,
        {
            "target": "y",
            "drop": "c0",
            "categorical": "=kind",
            "missing": -999,
            "drop_missing": True,
            "decimal": "point",
        },
    ),
    (
        "table.csv --target y,c0 --features c1,c2 --no-intercept",
        TABLE,
        {"target": ["y", "c0"], "features": ("c1", "c2"), "intercept": False},
    ),
    (
        "table.csv --target y --features c1 --no-intercept",
        TABLE,
        {"target": "y", "features": "c1", "no_intercept": True},
    ),
    (
        "A.txt b.txt --no-header A.txt --header b.txt",
        ("A.txt", "b.txt"),
        {"no_header": "A.txt", "header": ["b.txt"]},
    ),
]
TESTED_APART = {
    "out",
    "overwrite",
    "resume",
    "checkpoint_every",
    "dry_run",
    "processes",
    "save_svd",
    "use_svd",
}


@pytest.fixture
def files():
    for name, values in ARRAYS.items():
        np.save(name, values)
    np.savetxt("A.txt", A)
    np.savetxt("b.txt", np.r_[60, ARRAYS["b"]])
    table = pd.DataFrame(A[:, :4], columns=["c0", "c1", "c2", "c3"]).assign(
        y=B[:, 0], **{"=kind": [*"abc"] * 20}
    )
    table.loc[7, "c3"] = -999
    table.to_csv("table.csv", index=False)


def assert_same_folders(actual, expected):
    ours, theirs = (json.loads(Path(folder, "summary.json").read_text()) for folder in (actual, expected))
    assert [*ours] == [key for key in theirs if key in ours or key != "inputs"]
    for key in theirs.keys() - {"command", "seconds", "peak_memory_mb", "fingerprint", "inputs"}:
        assert ours[key] == theirs[key], key
    assert sorted(os.listdir(actual)) == sorted(os.listdir(expected))
    for name in set(theirs["files"]) - {"report.html"}:
        assert Path(actual, name).read_bytes() == Path(expected, name).read_bytes(), name


@pytest.mark.parametrize(("line", "operands", "options"), CASES, ids=[case[0] for case in CASES])
def test_python_writes_the_programs_folder(files, line, operands, options):
    program("solve", *line.split(), "--out", "expected")
    result = pickle.loads(pickle.dumps(tikho.solve(*operands, **options | {"format": None})))
    result.save("saved", format=options.get("format"))
    assert_same_folders("saved", "expected")

    loaded = tikho.solve(*operands, **options, out="written")
    assert_same_folders("written", "expected")
    assert (repr(loaded), loaded.column_names) == (repr(result), result.column_names)
    for ours, theirs in (loaded.sweep, result.sweep), (loaded.targets, result.targets):
        pd.testing.assert_frame_equal(
            pd.DataFrame(ours), pd.DataFrame(theirs), check_like=True, check_exact=True
        )

    tikho.load("expected").save("copied", format=options.get("format"))
    assert_same_folders("copied", "expected")
    assert Path("copied/report.html").read_bytes() == Path("expected/report.html").read_bytes()


def test_the_cases_cover_every_option():
    assert {keyword for *_, options in CASES for keyword in options} | TESTED_APART == tikho.options().keys()


def test_a_folder_is_replaced_only_on_request():
    first = tikho.solve(*A_b, alpha=1, out="run", checkpoint_every=60)
    for again in lambda **o: tikho.solve(*A_b, alpha=2, out="run", **o), lambda **o: first.save("run", **o):
        before = tikho.load("run").alpha
        with pytest.raises(ValueError, match="`overwrite` replaces them"):
            again()
        assert tikho.load("run").alpha == before
        again(overwrite=True)
        assert tikho.load("run").alpha == 3 - before


def test_a_result_is_saved_although_its_extra_format_cannot_be():
    normal = np.random.default_rng(1).normal
    result = tikho.solve(normal(size=(5, 2000)), normal(size=(5, 50)), alpha=1)
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, usual[1]))
    try:
        with pytest.raises(ValueError, match="the other files were saved"):
            result.save("run", format="csv")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert np.array_equal(tikho.load("run").x, result.x)


def test_resuming_a_finished_run_gives_it_back_unless_the_arrays_have_changed(capfd):
    first = tikho.solve(*A_b, out="run")
    assert tikho.solve(*A_b, out="run", resume=True).summary == first.summary
    with pytest.raises(ValueError, match="other inputs"):
        tikho.solve(A, B[:, 1], out="run", resume=True)
    assert capfd.readouterr() == ("", "")


def test_a_dry_run_gives_the_programs_plan(files):
    plan = tikho.solve(*A_b, dry_run=True, processes=4, intercept=True)
    printed = program("solve", "A.npy", "b.npy", "--dry-run", "--processes", 4, "--intercept")
    assert f"{plan.method}: {plan.reason}\nrule       {plan.rule}\n" in printed
    assert A.nbytes / 4 < plan.memory < plan.budget


def test_saved_triplets_serve_another_b():
    tikho.solve(*A_b, save_svd="svd")
    result = tikho.solve(A, B[:, 1], alpha=0.1, use_svd="svd")
    assert "saved" in result.summary["reason"]
    assert_close(result.x, ridge(A, B[:, 1], 0.1))


def test_warnings_are_pythons():
    with pytest.warns(tikho.ConvergenceWarning, match="not_converged") as caught:
        result = tikho.solve(*A_b, alpha=1e-9, method="lsqr", max_iter=2)
    assert not result.converged
    assert {warning.filename for warning in caught} == {__file__}
    with pytest.warns(tikho.SolverWarning, match="at_edge") as caught:
        tikho.solve(*A_b, alpha=[10, 100, 1000], select="gcv")
    assert tikho.ConvergenceWarning not in {warning.category for warning in caught}
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert tikho.solve(*A_b).converged


def test_an_array_that_was_not_computed_says_what_it_needs():
    with pytest.raises(AttributeError, match="uncertainty=True"):
        _ = tikho.solve(*A_b).x_std


def test_the_report_is_the_programs_page(files):
    def data_of(page):
        shown = json.loads(re.search(r"showRun\((\{.*\})\);", page)[1])
        return {key: shown[key] for key in ("images", "sweep", "spectrum", "history", "residual", "choices")}

    program(
        "solve", "A.npy", "b.npy", "--shape", "3x4", "--truth", "x.npy", "--method", "lsqr", "--out", "run"
    )
    result = tikho.solve(*A_b, shape=(3, 4), truth=x, method="lsqr")
    assert data_of(result.report()) == data_of(Path("run/report.html").read_text())


def test_names_stay_text_in_a_notebook_and_in_a_spreadsheet():
    names = ['"></iframe><script>alert(1)</script>', "=cmd()", "größe"]
    result = tikho.solve(pd.DataFrame(A[:, :3], columns=names), pd.Series(B[:, 0], name="y"))
    frame = result._repr_html_()
    assert frame.count("<") == 2
    assert "größe" in frame
    result.save("run")
    assert '"\'=cmd()"' in Path("run/coefficients.csv").read_text()
    assert tikho.load("run").column_names == names


@pytest.mark.parametrize("name", ["matrix-run", "table-run"])
def test_runs_of_the_first_release_load_whole(name):
    folder = ROOT / "tests/fixtures/0.1.0" / name
    result = tikho.load(folder)
    assert np.array_equal(result.x, np.load(folder / "x.npy"))
    assert result.converged
    result.save("copy")
    for file in set(os.listdir(folder)) - {"summary.json"}:
        assert Path("copy", file).read_bytes() == (folder / file).read_bytes(), file


def test_what_is_no_run_is_refused():
    with pytest.raises(FileNotFoundError):
        tikho.load("nowhere")
    with pytest.raises(ValueError, match="no finished run"):
        tikho.load(".")
    Path("summary.json").write_text('{"format_version": 99}')
    with pytest.raises(ValueError, match="format version 99"):
        tikho.load(".")
