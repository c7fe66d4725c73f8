"""Tables as people save them are read rightly, and what is ambiguous or wrong is refused with its place."""

from __future__ import annotations

import gzip
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse
from readers import Batch

A, b = [[1.5, 2], [-3, 4.25], [5, 6]], [7, 8, 9]
PLAIN = "u,v,y\n1.5,2,7\n-3,4.25,8\n5,6,9\n"
SEMICOLONS = PLAIN.replace(",", ";").replace(".", ",")


def add_dialects(batch: Batch) -> None:
    for text in [
        PLAIN,
        "\ufeff" + PLAIN.replace("\n", "\r\n"),
        PLAIN.replace("\n", "\r").strip(),
        PLAIN.replace(",", " , "),
        PLAIN.replace(",", "\t"),
        PLAIN.replace(",", "   "),
        PLAIN.replace(",", "|"),
        PLAIN.replace("\n", ",\n") + ",,,\n \n",
        PLAIN.replace("y\n", "Y \n\n# note\n"),
        SEMICOLONS,
        SEMICOLONS.replace(";", "\t"),
        SEMICOLONS.replace(";", " "),
        "sep=;\n" + SEMICOLONS,
        "Trial 12, second run\n\n" + PLAIN,
        "Trial,,\nExported,today,\n,,\n" + PLAIN,
        "# " + PLAIN,
        "# " + PLAIN.replace(",", " "),
        '"u","v","y"\n"1.5","2","7"\n"-3","4.25","8"\n"5","6","9"\n',
        '"u" "v" "y"\n"1" 1.5 2 7\n"2" -3 4.25 8\n"3" 5 6 9\n',
        '"","u","v","y"\n"a, b",1.5,2,7\n"say ""c""",-3,4.25,8\n"two\nlines",5,6,9\n',
        "u,v,y\n1,1.5,2,7\n2,-3,4.25,8\n4,5,6,9\n",
        ",u,v,y\n9,1.5,2,7\n1,-3,4.25,8\n2,5,6,9\n",
        "Unnamed: 0,u,v,ID,y\n0,1.5,2,#5,7\n1,-3,4.25,x,8\n2,5,6,1,9\n",
        "No,u,v,y\n1,1.5,2,7\n2,-3,4.25,8\n3,5,6,9\n",
        "u,v,y\n1.5,2,7,\n-3,4.25,8,\n5,6,9,\n",
    ]:
        path = batch.write("t.csv", text)
        batch.reads(path, A, b, {"features": ["u", "v"]}, target="y")
        batch.reads(path, np.c_[A, b])
    batch.reads(batch.write("t.csv", PLAIN[6:]), A, b, {"features": ["1", "2"]}, target="3")
    batch.reads(
        batch.write("t.csv", PLAIN.replace("u,v", "900,902")), A, b, {"features": ["900", "902"]}, target="y"
    )
    batch.reads(
        batch.write("t.csv", PLAIN.replace("u", "µ").encode("latin-1")),
        A,
        b,
        {"features": ["µ", "v"]},
        target="y",
    )
    batch.reads(batch.write("t.csv", pd.DataFrame(A).to_csv()), A)
    batch.reads(batch.write("t.csv", pd.Series(b).to_csv()), b)
    batch.reads(batch.write("b.csv", "b\n7\n8\n9\n"), b)
    batch.reads(batch.write("b.csv", "7,8,9"), [b])
    sparse_start = batch.write("t.csv", "who,u,v,w,x,y\nann,1,,,,\nbob,1,2,3,4,5\n")
    batch.reads(sparse_start, [[1, 2, 3, 4]], [5], {"kept": [1]}, target="y", drop="who", drop_missing=True)
    batch.reads(batch.write("t.txt", "1\t\t2\t3\n4\t5\t\t\t6\n7\t8\t9\n"), np.arange(1, 10).reshape(3, 3))


def add_options(batch: Batch) -> None:
    text = "id,t,x_1,x_2,kind,y\n7,1,1,2,b,3\n8,2,NA,1,z,4\n9,3,5,6,a,7\n3,4,8,9,c,\n4,5,0,1,c,2\n"
    path = batch.write("t.csv", text)
    tells = {"features": ["x_1", "x_2", "kind=b", "kind=c"], "kept": [0, 2, 4], "notes": "2 of 5 rows"}
    fit: dict[str, Any] = {"target": "y", "drop": "t", "categorical": "KIND", "drop_missing": True}
    batch.reads(path, [[1, 2, 1, 0], [5, 6, 0, 0], [0, 1, 0, 1]], [3, 7, 2], tells, **fit)
    batch.reads(
        path, [7, 8, 9, 3, 4], [[2, 1], [1, 2], [6, 3], [9, 4], [1, 5]], target="x_2,t", features="id"
    )
    batch.reads(path, [1, 2, 3, 4, 5], tells={"notes": "'t' counts the rows"}, target="x_2", drop="x_1,k*,y")
    batch.refuses(path, "no column 'w'", "x_1, x_2", target="w")
    batch.refuses(path, "is a target", target="y", drop="y")
    batch.refuses(path, "no column is left", target="y", drop="*")
    batch.refuses(path, "--target", dataset=True)

    batch.reads(
        path, [[4, 3, 0, 1]], [np.nan], **fit, predict=batch.write("new.csv", "Kind;X 2;x_1;y\nc;3;4;\n")
    )
    batch.reads(path, [[4, 3, 0, 0]], **fit, predict=batch.write("new.csv", "kind,x_2,x_1\na,3,4\n"))
    batch.refuses(
        path, "line 2", "category 'z'", **fit, predict=batch.write("new.csv", "kind,x_2,x_1\nz,3,4\n")
    )
    batch.refuses(path, "no column 'x_1'", **fit, predict=batch.write("new.csv", "kind,x_2\na,3\n"))
    svm, row = batch.write("fit.svm", "1 1:2 3:4\n"), scipy.sparse.csr_matrix([[0, 5, 0]])
    batch.reads(
        svm, row, [2], {"notes": "1 entries"}, dataset=True, predict=batch.write("new.svm", "2 2:5 9:1\n")
    )
    batch.refuses(svm, "index 0", dataset=True, predict=batch.write("new.svm", "2 0:5\n"))


def add_long_tables(batch: Batch) -> None:
    """Past the first lines, and across chunks, shards and processes."""
    rng = np.random.default_rng(5)
    m = 12000
    frame = pd.DataFrame(
        {"x": rng.standard_normal(m), "kind": np.sort(rng.integers(0, 12, m))[::-1], "y": rng.random(m)}
    )
    frame["remark"] = np.where(rng.random(m) < 0.5, 'first\n0.5,99,1,"third"\nlast', "none")
    design = np.c_[frame.x, pd.get_dummies(frame.kind, drop_first=True)]
    fit: dict[str, Any] = {"target": "y", "categorical": "kind", "drop": "remark"}
    batch.reads(batch.write("t.csv", frame.to_csv(index=False)), design, frame.y, **fit)
    frame["remark"] = "none"
    text = frame.to_csv(sep=";", decimal=",")
    batch.reads(batch.write("t.csv.gz", gzip.compress(text.encode(), 1)), design, frame.y, **fit)
    for k in range(3):
        batch.write(f"part{k}.csv", frame[k * m // 3 : (k + 1) * m // 3].to_csv())
    batch.reads(batch.path("part*.csv"), design, frame.y, **fit)
    batch.refuses(batch.write("t.csv", text + "0;1.234;1;1;none\n"), "line 2 ", f"line {m + 2} ", **fit)
    batch.refuses(
        batch.write("t.csv", text + "0;;1;1;none\n"), f"line {m + 2}:", "'x'", "--drop-missing", **fit
    )
    batch.refuses(batch.write("t.csv", text), "categories", target="y", categorical="x", drop="remark")


def add_refusals(batch: Batch) -> None:
    for text, *words in [
        ("u,v,y\n", "no rows"),
        (PLAIN + "1,2\n", "line 5", "2 of the table's 3"),
        (PLAIN + "1,2,3,4\n", "line 5", "more than"),
        (PLAIN + "#N/A,2,3\n", "line 5", "missing"),
        (PLAIN + "1,inf,3\n", "line 5", "'v'", "finite"),
        (PLAIN + '1,"1,234.5",3\n', "line 5", "'1,234.5'"),
        (PLAIN + "1,2 kg,3\n", "line 5", "'2 kg'"),
        (PLAIN + '1,"2,3\n', "line 5", "quotes"),
        (PLAIN.replace("y\n", "y\nm,s,kg\n"), "line 2", "'m'"),
        (PLAIN.replace("1.5", "about 1.5"), "line 2", "'about 1.5'"),
        ("1,2,x\n3,4,5\n6,7,8\n", "line 1", "column 3"),
        ("1 2\n3 4 5\n6 7 8\n", "line 1", "2 of the table's 3"),
        ("u\ty\n1,234\t5\n12\t6\n", "line 2", "thousands"),
        ("b\n1,5\n2,25\n", "line 1", "decimal points"),
        ("0,1,2\n0.5,1.5,2.5\n", "line 1", "pandas"),
        ("b\n1\nNaN\n", "line 3", "missing"),
    ]:
        batch.refuses(batch.write("t.csv", text), *words)
    batch.refuses(batch.write("t.csv", "u,u,y\n1,2,3\n"), "two columns", target="y")
    batch.refuses(batch.write("t.csv", "u,v,y\n1,,3\n2,,4\n"), "every row", target="y", drop_missing=True)


def test_tables(tmp_path: Path) -> None:
    batch = Batch(tmp_path)
    for add in add_dialects, add_options, add_long_tables, add_refusals:
        add(batch)
    batch.verify(1, 3)
