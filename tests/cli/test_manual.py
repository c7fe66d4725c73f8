"""Runs what the README and docs/ show, and checks that they agree with the program and with each other.

The language of a fenced block says what is done with it. A page's blocks run in order, in one empty folder.

    sh        is run
    console   its lines that start with "$ " are run, and must print the others
    python    is run; the blocks of a page share their variables
    text      right after a python block, is what that prints
    bash      cannot run here: it installs, needs Slurm or the reader's files, or takes minutes
    c         if it starts with "/* From PATH */", is an excerpt of that file
    fortran   the same, with "! From PATH"

The options of every command are checked against --help, whether it runs or not.
"""

from __future__ import annotations

import contextlib
import functools
import io
import os
import re
import shlex
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
from conftest import LEAK, TIMEOUT, Tikho

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
MOST_PROCESSES = 3

FENCE = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)
COMMAND = re.compile(r"\btikho (solve|predict|generate|info|bench)\b(.*)")
OPTION = re.compile(r"(?<![\w-])--[a-z][a-z0-9-]*")
NUMBER = re.compile(r"-?\d+\.?\d*(?:e[-+]?\d+)?")

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)


@dataclass
class Block:
    language: str
    text: str


def blocks(page: Path) -> list[Block]:
    return [Block(*found) for found in FENCE.findall(page.read_text())]


def prose(page: Path) -> str:
    return FENCE.sub("", page.read_text())


@functools.cache
def help_text(*command: str) -> str:
    return subprocess.check_output(Tikho.command(*command, "--help"), text=True, timeout=TIMEOUT)


def options_of(*command: str) -> set[str]:
    return {"--help", *re.findall(r"^  (--[a-z0-9-]+)", help_text(*command), re.MULTILINE)}


# ---- Running the examples ----


def put_programs_on_path(folder: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    """Gives the program, its launcher and Python the names that the manual uses."""
    launcher, *flags = shlex.split(os.environ.get("TIKHO_MPIEXEC", "mpirun"))
    programs = {
        "tikho": Tikho.command(),
        "mpirun": [shutil.which(launcher) or launcher, *flags],
        "python3": [sys.executable],
    }
    folder.mkdir()
    for name, command in programs.items():
        (folder / name).write_text(f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n')
        (folder / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(folder), prepend=os.pathsep)


def run_shell(script: str) -> str:
    assert all(int(count) <= MOST_PROCESSES for count in re.findall(r"mpirun -n (\d+)", script)), script
    # Unlike subprocess, timeout signals the whole process group, so that no launcher is left behind.
    command = ["timeout", str(TIMEOUT), "bash", "-euo", "pipefail", "-c", script]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert done.returncode == 0, f"{script}gave {done.returncode}\n{done.stdout}\n{done.stderr}"
    assert not LEAK.search(done.stdout), done.stdout
    return done.stdout


def run_python(source: str, variables: dict[str, object]) -> str:
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        exec(source, variables)
    return printed.getvalue()


def same_line(shown: str, printed: str) -> bool:
    """The same words, and the same numbers to within 1%."""
    if NUMBER.sub("0", shown).split() != NUMBER.sub("0", printed).split():
        return False
    numbers = [[float(number) for number in NUMBER.findall(line)] for line in (shown, printed)]
    return numbers[0] == pytest.approx(numbers[1], rel=0.01, abs=0)


def assert_printed(shown: list[str], output: str) -> None:
    for line in shown:
        assert any(same_line(line, printed) for printed in output.splitlines()), f"{line}\nnot in\n{output}"


@each_page
def test_examples_run_and_print_what_is_shown(
    page: Path, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    put_programs_on_path(tmp_path / "bin", monkeypatch)
    monkeypatch.chdir(tmp_path)
    variables: dict[str, object] = {}
    previous, output = "", ""
    for block in blocks(page):
        lines = block.text.splitlines()
        if block.language == "sh":
            run_shell(block.text)
        elif block.language == "console":
            output = run_shell("".join(f"{line[2:]}\n" for line in lines if line.startswith("$ ")))
            assert_printed([line for line in lines if not line.startswith("$ ")], output)
        elif block.language == "python":
            output = run_python(block.text, variables)
        elif block.language == "text" and previous == "python":
            assert_printed(lines, output)
        previous = block.language


@each_page
def test_no_command_is_outside_a_shell_block(page: Path) -> None:
    indented = re.findall(r"^(?: {4}|\t).*", prose(page), re.MULTILINE)
    others = [block.text for block in blocks(page) if block.language not in ("sh", "console", "bash")]
    assert [text for text in indented + others if COMMAND.search(text)] == []


@each_page
def test_excerpts_are_in_their_files(page: Path) -> None:
    """tests/system/install.sh compiles and runs the files of examples/."""
    for block in blocks(page):
        source = re.match(r"(?:/\*|!) From (\S+)(?: \*/)?\n", block.text)
        if source:
            excerpt = block.text[source.end() :]
            assert " ".join(excerpt.split()) in " ".join((ROOT / source[1]).read_text().split()), excerpt
        elif page.name in ("api.md", "fortran.md"):
            assert block.language not in ("c", "fortran"), f"not an excerpt of an example:\n{block.text}"


# ---- Agreement with the program ----


def commands(page: Path) -> list[tuple[str, str]]:
    """The name and the arguments of each command, in a block or in a sentence."""
    lines = re.findall(r"`([^`]+)`", prose(page))
    for block in blocks(page):
        lines += block.text.replace("\\\n", " ").splitlines()
    found = []
    for line in lines:
        # These scripts pass their last arguments on to `tikho solve`.
        line = re.sub(r".*(scaling\.\w+ (.* )?-- |\.sbatch )", "tikho solve ", line)
        found += COMMAND.findall(line)
    return found


@each_page
def test_commands_use_their_own_options(page: Path) -> None:
    for name, arguments in commands(page):
        assert set(OPTION.findall(arguments)) <= options_of(name), f"tikho {name}{arguments}"


@each_page
def test_options_named_in_sentences_exist(page: Path) -> None:
    of_slurm = {"--cpus-per-task", "--dependency", "--hint", "--mem", "--mem-per-cpu", "--nodes", "--ntasks"}
    of_slurm |= {"--ntasks-per-node", "--signal", "--time"}
    spans = [span for span in re.findall(r"`([^`]+)`", prose(page)) if span.startswith("--")]
    assert set(OPTION.findall(" ".join(spans))) <= options_of() | of_slurm


def test_the_page_of_options_is_the_programs() -> None:
    """After a change to the options: build/tikho --markdown > docs/options.md"""
    page = (ROOT / "docs/options.md").read_text()
    assert page == subprocess.check_output(Tikho.command("--markdown"), text=True, timeout=TIMEOUT)
    assert {"--help", *re.findall(r"^\| `(--[a-z0-9-]+)", page, re.MULTILINE)} == options_of()


def test_the_library_names_no_option_of_the_program() -> None:
    """Its messages reach C, Fortran and Python too."""
    folders = re.search(r"add_layers\(tikho_core (.*)\)", (ROOT / "CMakeLists.txt").read_text())[1].split()
    sources = [path for folder in folders for path in (ROOT / "src" / folder).rglob("*.[ch]")]
    strings = [text for path in sources for text in re.findall(r'"(?:[^"\\\n]|\\.)*"', path.read_text())]
    assert len(strings) > 500
    assert [text for text in strings if OPTION.search(text)] == []


@pytest.mark.parametrize(
    ("section", "page"),
    [
        ("Methods", "command-line"),
        ("Rules", "choosing"),
        ("Penalties", "inversions"),
        ("Losses", "regression"),
        ("Problems", "problems"),
    ],
)
def test_every_name_in_the_help_is_described(section: str, page: str) -> None:
    entries = help_text().split(f"\n{section}\n")[1].split("\n\n")[0]
    names = set(re.findall(r"^  (\w+)", entries, re.MULTILINE))
    spans = re.findall(r"`([^`]+)`", prose(ROOT / f"docs/{page}.md"))
    assert names
    assert names <= set(" ".join(spans).split())


def test_the_table_of_warnings_has_exactly_the_codes_of_the_source() -> None:
    """A code is the second argument of warn(), or the second field of a row in a file that calls it."""
    sources = [path.read_text() for path in (ROOT / "src").rglob("*.c")]
    callers = " ".join(text for text in sources if re.search(r"\bwarn\(", text))
    codes = set(re.findall(r'(?:\bwarn\([^,]+|\{[^{}";\n]+),\s+"([a-z_]+)",', callers))
    assert len(codes) > 20
    assert codes == set(re.findall(r"^\| `(\w+)` \|", prose(ROOT / "docs/warnings.md"), re.MULTILINE))


# ---- Links ----


def anchors(page: Path) -> set[str]:
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page: Path) -> list[tuple[Path, str]]:
    """The file and the anchor of each link into the repository."""
    found = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page))
    return [((page.parent / path).resolve() if path else page, anchor) for path, anchor in found]


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.stem)
def test_links_resolve(page: Path) -> None:
    for target, anchor in links(page):
        assert target.exists(), target
        assert not anchor or anchor in anchors(target), f"{target.name}#{anchor}"


def test_the_readme_links_to_every_page() -> None:
    assert {page.resolve() for page in PAGES[1:]} <= {target for target, _ in links(PAGES[0])}
