"""Checks that no files of the library call each other in a circle, by the symbols of a build's objects."""

import subprocess
import sys
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

ROOT = Path(__file__).parent.parent


def symbols(path: Path, which: str) -> list[str]:
    return subprocess.check_output(["nm", "--extern-only", "--just-symbols", which, path], text=True).split()


def calls(build: Path) -> dict[str, set[str]]:
    """For each source file, the others that it uses. A build may still hold the objects of deleted files."""
    top = build / "CMakeFiles/tikho_core.dir"
    found = {str(path.relative_to(top).with_suffix("")): path for path in top.rglob("*.o")}
    objects = {source: path for source, path in found.items() if (ROOT / source).exists()}
    home = {name: source for source, path in objects.items() for name in symbols(path, "--defined-only")}
    return {
        source: {home[name] for name in symbols(path, "--undefined-only") if name in home}
        for source, path in objects.items()
    }


if __name__ == "__main__":
    graph = calls(Path(sys.argv[1]))
    if not graph:
        sys.exit(f"{sys.argv[1]} holds no build of the library")
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        sys.exit("these files call each other: " + " <- ".join(error.args[1]))
