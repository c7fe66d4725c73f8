"""A roughness penalty with alpha chosen, against our own run without one."""

from __future__ import annotations

from collections.abc import Iterator

from common import Bench, Case, Row


def seismic(bench: Bench) -> Iterator[Row]:
    problem = ("--problem", "seismic", "--size", 91, "--method", "lsqr")
    plain = bench.solve(*problem, repeats=2)
    for penalty in "diff1", "diff2":
        ours = bench.solve(*problem, "--penalty", penalty, repeats=2)
        yield Row(f"seismic 91², {penalty}, α chosen", "our own run with L = I", ours, plain.seconds, 0.5)


CASES: list[Case] = [seismic]
