"""Checks that the includes of each folder of src/ follow the table in docs/architecture.md."""

import re
import sys
from collections.abc import Iterator
from graphlib import TopologicalSorter
from pathlib import Path

ROOT = Path(__file__).parent.parent
FOLDERS = {path.name for path in (ROOT / "src").iterdir() if path.is_dir()}
OPEN_TO_ALL = {"parallel", "linalg"}


def folders_in(cell: str) -> set[str]:
    return set(re.findall(r"`(\w+)`", cell)) & FOLDERS


def read_table() -> dict[str, set[str]]:
    """Rows read: | folders | their job | the folders that they may use |"""
    text = (ROOT / "docs/architecture.md").read_text()
    rows = re.findall(r"^\|([^|\n]*)\|[^|\n]*\|([^|\n]*)\|$", text, re.MULTILINE)
    return {folder: folders_in(uses) for folders, uses in rows for folder in folders_in(folders)}


def violations(may_use: dict[str, set[str]]) -> Iterator[str]:
    yield from (f"src/{folder} is not in the table" for folder in sorted(FOLDERS - may_use.keys()))
    for folder, uses in may_use.items():
        for source in sorted((ROOT / "src" / folder).rglob("*.[ch]*")):
            for number, line in enumerate(source.read_text().splitlines(), 1):
                included = re.match(r'#include "([^/"]+)/', line)
                if included and included[1] not in {folder, *uses, *OPEN_TO_ALL}:
                    yield f"{source.relative_to(ROOT)}:{number}: {folder} may not use {included[1]}"


if __name__ == "__main__":
    table = read_table()
    TopologicalSorter(table).prepare()  # raises on a cycle
    sys.exit("\n".join(violations(table)) or None)
