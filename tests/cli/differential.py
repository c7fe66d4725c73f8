"""Solves seeded random problems with tikho, and compares each with a high-precision answer.

    python tests/cli/differential.py build/tikho 0:2000 --jobs 4
    python tests/cli/differential.py build/tikho 0:500 --only method=auto,svd --only bounds=none
    python tests/cli/differential.py build/tikho 17 --keep cases --set processes=1

It prints a line for each failure, with the case's traits, and then a tally. A case fails if it is wrong
with status 0, or ends with any other status but 3 from a method that was asked for by name.
"""

from __future__ import annotations

import argparse
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from cases import Case, NotServedError, draw
from comparison import misses
from conftest import LEAK, Run, Tikho

RESULTS = ["right", "excused", "wrong", "status 1", "status 2", "status 3", "other"]
FIRST_MEMORY = 16  # KiB


@dataclass
class Outcome:
    case: Case
    result: str
    detail: str = ""
    route: str = ""
    command: str = ""

    @property
    def automatic(self) -> bool:
        return self.case.traits["method"] == "auto"

    @property
    def failed(self) -> bool:
        return self.result not in ("right", "excused") and (self.automatic or self.result != "status 3")

    def __str__(self) -> str:
        route = f" on {self.route}" if self.route else ""
        return f"seed {self.case.seed}: {self.result}{route}: {self.detail} | {self.case.description}"


def solve(case: Case, tikho: Tikho) -> subprocess.CompletedProcess[str]:
    """Under memory=least, the limit grows until some route fits, which is often an iteration."""
    arguments = ["solve", *case.options, "--out", "run", "--overwrite", "--quiet"]
    memory = FIRST_MEMORY
    while True:
        limit = ["--memory", f"{memory}K"] if case.has("memory") else []
        # Open MPI jobs that share a session directory can remove it under each other.
        with tempfile.TemporaryDirectory() as session:
            environment = os.environ | {"TMPDIR": session}
            done = tikho.finish(*arguments, *limit, processes=case.processes, env=environment)
        if not (limit and done.returncode == 2 and "memory" in done.stderr and memory < 1 << 20):
            return done
        memory = memory * 3 // 2


def try_in(folder: Path, case: Case) -> Outcome:
    case.write(folder)
    try:
        done = solve(case, Tikho(folder))
    except subprocess.TimeoutExpired as timeout:
        return Outcome(case, "other", "no end", command=shlex.join(timeout.cmd))
    run, status = Run(folder / "run"), done.returncode
    outcome = partial(
        Outcome, case, route=run.summary["method"] if status in (0, 3) else "", command=shlex.join(done.args)
    )
    if status:
        said = " ".join(run.warnings) if status == 3 else re.sub(r"[\s-]+", " ", done.stderr)[:200]
        return outcome(f"status {status}" if status in (1, 2, 3) else "other", said or f"status {status}")
    if LEAK.search(done.stdout):
        return outcome("other", "a leak")
    try:
        found = misses(case, run)
    except ArithmeticError as error:
        return outcome("other", f"no reference: {error!r}")
    return outcome("excused" if found[-1].excused else "wrong", str(found[-1])) if found else outcome("right")


def try_case(case: Case, keep: Path | None = None) -> Outcome:
    if keep:
        folder = keep / str(case.seed)
        for output in ("run", "svd"):
            shutil.rmtree(folder / output, ignore_errors=True)
        folder.mkdir(parents=True, exist_ok=True)
        return try_in(folder, case)
    with tempfile.TemporaryDirectory() as scratch:
        return try_in(Path(scratch), case)


def tally(outcomes: list[Outcome]) -> str:
    lines = [" " * 16 + "".join(f"{result:>10}" for result in RESULTS)]
    groups = {
        "auto": [o for o in outcomes if o.automatic],
        "  on iterations": [o for o in outcomes if o.automatic and o.route in ("lsqr", "partial")],
        "named": [o for o in outcomes if not o.automatic],
    }
    for method in ("svd", "gram", "lsqr", "partial"):
        groups[f"  {method}"] = [o for o in outcomes if o.case.traits["method"] == method]
    for name, group in groups.items():
        counts = Counter(o.result for o in group)
        lines.append(f"{name:16}" + "".join(f"{counts[result]:10}" for result in RESULTS))
    return "\n".join(lines)


def failures_by_trait(outcomes: list[Outcome]) -> str:
    drawn = Counter(trait for o in outcomes for trait in o.case.traits.items())
    failed = Counter(trait for o in outcomes if o.failed for trait in o.case.traits.items())
    lines: dict[str, str] = {}
    for (name, value), count in sorted(drawn.items()):
        lines[name] = lines.get(name, f"{name:12}") + f" {value} {failed[name, value]}/{count}"
    return "\n".join(lines.values())


def seeds(text: str) -> list[int]:
    ranges = [[int(end) for end in item.split(":")] for item in text.split(",")]
    return [seed for ends in ranges for seed in (range(*ends) if len(ends) > 1 else ends)]


def trait(text: str) -> tuple[str, str]:
    name, value = text.split("=")
    if name not in draw(0).traits:
        raise argparse.ArgumentTypeError(f"the traits are {', '.join(draw(0).traits)}")
    return name, value


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("program")
    parser.add_argument("seeds", type=seeds, help="such as 17, 3,5,8 or 0:2000, which ends at 1999")
    parser.add_argument("--jobs", type=int, default=2, help="cases at a time")
    for option, meaning in [
        ("--only", "keep the cases whose trait has one of these values"),
        ("--skip", "leave those cases out"),
        ("--set", "give every case this value, and leave out those that cannot take it"),
    ]:
        parser.add_argument(
            option, type=trait, action="append", default=[], metavar="TRAIT=A,B", help=meaning
        )
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep files in DIR/SEED, and print commands")
    parser.add_argument("--verbose", action="store_true", help="also list what is excused or unconverged")
    parser.add_argument("--by-trait", action="store_true", help="count the failures for each trait")
    return parser.parse_args()


def selected_cases(arguments: argparse.Namespace) -> list[Case]:
    cases = []
    for seed in arguments.seeds:
        with suppress(NotServedError):
            cases.append(draw(seed, dict(arguments.set)))
    for filters, wanted in ((arguments.only, True), (arguments.skip, False)):
        for name, values in filters:
            cases = [case for case in cases if (case.traits[name] in values.split(",")) == wanted]
    return cases


def main() -> int:
    arguments = parse_arguments()
    os.environ["TIKHO_PROGRAM"] = arguments.program
    outcomes = []
    with ProcessPoolExecutor(arguments.jobs) as pool:
        for outcome in pool.map(partial(try_case, keep=arguments.keep), selected_cases(arguments)):
            outcomes.append(outcome)
            if outcome.failed or arguments.keep or (arguments.verbose and outcome.result != "right"):
                print(outcome, flush=True)
            if arguments.keep:
                print(f"  cd {arguments.keep / str(outcome.case.seed)} && {outcome.command}")
    if arguments.by_trait:
        print(failures_by_trait(outcomes))
    print(tally(outcomes))
    return any(outcome.failed for outcome in outcomes)


if __name__ == "__main__":
    sys.exit(main())
