"""Drawn combinations of options, against NumPy. combinations.py runs the same cases on any seeds."""

from collections import Counter

import pytest
from combinations import Case, outcome


def test_no_combination_is_wrong():
    found = {str(case): outcome(case) for case in map(Case, range(150))}
    assert not {case: words for case, words in found.items() if words not in ("right", "documented refusal")}
    assert Counter(found.values())["right"] >= 115


@pytest.mark.parametrize(
    ("seed", "penalty", "extra"),
    [(1, "groups", "uncertainty"), (2, "groups", "bounds and ensemble"), (3, "map and auto", "recover")],
)
def test_the_program_stops_resumes_and_predicts(seed, penalty, extra):
    fixed = {"method": "auto", "targets": 3, "stopped": True, "covariates": True, "processes": seed + 1}
    assert outcome(Case(seed, penalty=penalty, extra=extra, **fixed), by_program=True) == "right"
