"""From Python's keywords to the program's arguments, by the program's own table of options."""

import difflib
import os
import re
from dataclasses import dataclass, field
from functools import cache
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tikho._library import library, text


@dataclass(frozen=True)
class Option:
    flag: str
    help: str
    takes_value: bool
    repeatable: bool
    pair: bool
    axes: bool
    per_datum: bool
    per_unknown: bool


@cache
def option_table() -> dict[str, Option]:
    table = {}
    for index in count():
        row = library().tikho_binding_option(index)
        if not row.name:
            break
        traits = row.repeatable, row.pair, row.axes, row.per_datum, row.per_unknown
        name = text(row.name)
        table[name.replace("-", "_")] = Option(f"--{name}", text(row.help), bool(row.value), *traits)
    return table


def options() -> dict[str, str]:
    """The keywords that `solve` takes, each with what it means."""
    return {keyword: with_keywords(option.help) for keyword, option in option_table().items()}


def with_keywords(message: str) -> str:
    """A message of the program, with `max_iter` for --max-iter."""

    def keyword(flag: re.Match[str]) -> str:
        name = flag[1].replace("-", "_")
        return f"`{name}`" if name in option_table() else flag[0]

    return re.sub(r"(?<![\w/-])--([a-z][a-z0-9]*(?:-[a-z]+)*)", keyword, message)


def is_text(value: Any) -> bool:
    return isinstance(value, str | os.PathLike)


def is_number(value: Any) -> bool:
    return isinstance(value, int | float | np.number) or (isinstance(value, np.ndarray) and value.ndim == 0)


def is_vector(value: Any) -> bool:
    if isinstance(value, list):
        return bool(value) and all(map(is_number, value))
    return getattr(value, "ndim", None) == 1


def spell(value: Any, separator: str = ",") -> str:
    """A text, a number with all its digits, or a sequence of those."""
    if is_text(value):
        return str(os.fspath(value))
    if is_number(value):
        return repr(np.asarray(value).item())
    return separator.join(spell(item) for item in value)


def with_shape_of_mask(options: dict[str, Any]) -> dict[str, Any]:
    """A mask of three axes reaches the library as a vector, so its shape has to go beside it."""
    mask, given = options.get("mask"), options.get("shape")
    if mask is None or is_text(mask) or len(shape := np.shape(mask)) < 3:
        return options
    if given is not None and spell(given, "x") != spell(shape, "x"):
        raise ValueError(f"`shape` differs from the shape of the mask, which is {shape}; leave it out")
    return options | {"shape": shape}


def column_indices(given: Any, names: Any) -> NDArray[np.int64]:
    """From indices, a boolean mask, or some of the names."""
    columns = np.atleast_1d(given)
    if columns.dtype.kind == "b":
        columns = np.flatnonzero(columns)
    elif columns.dtype.kind not in "iu":
        known = {name: index for index, name in enumerate(names)}
        if unknown := [name for name in columns.tolist() if name not in known]:
            raise ValueError(f"`unpenalized`: there is no column {unknown[0]!r}")
        columns = np.array([known[name] for name in columns.tolist()])
    if np.any(columns < 0):
        raise ValueError("`unpenalized` takes indices from 0, and no negative ones")
    return np.asarray(columns, dtype=np.int64)


def with_numbered_columns(options: dict[str, Any], names: Any) -> dict[str, Any]:
    """The program counts columns from 1, and knows the names of a table but not those of a DataFrame."""
    given = options.get("unpenalized")
    if given is None or (names is None and np.asarray(given).dtype.kind in "UO"):
        return options
    indices = column_indices(given, () if names is None else names)
    return options | {"unpenalized": indices + 1 if len(indices) else None}


@dataclass
class Input:
    """An array or operator that a name among the arguments stands for."""

    name: str
    value: Any
    per_datum: bool  # each process gives its own rows; otherwise each gives the whole
    vectors: bool  # and not a matrix to multiply by


@dataclass
class Arguments:
    words: list[str] = field(default_factory=lambda: ["tikho", "solve"])
    inputs: list[Input] = field(default_factory=list)

    def name(self, name: str, value: Any, per_datum: bool, vectors: bool) -> str:
        """The word for a file or a number, or for an array, which is then one of the inputs."""
        if is_text(value) or is_number(value):
            return spell(value)
        self.inputs.append(Input(f"<{name}>", value, per_datum, vectors))
        return self.inputs[-1].name

    def add_operand(self, name: str, value: Any, vectors: bool) -> None:
        if is_number(value):
            raise ValueError(f"{name} must be an array or a file, not a number")
        word = self.name(name, value, True, vectors)
        self.words.append(f"./{word}" if word.startswith("-") else word)

    def add_option(self, keyword: str, value: Any) -> None:
        table = option_table()
        if keyword not in table:
            similar = difflib.get_close_matches(keyword, table, n=1)
            advice = f"did you mean {similar[0]!r}?" if similar else "tikho.options() lists them"
            raise TypeError(f"there is no option {keyword!r}; {advice}")
        option = table[keyword]
        if value is None:
            return
        if not option.takes_value:
            self._add_flag(keyword, value)
        elif isinstance(value, bool | np.bool_):
            raise ValueError(f"`{keyword}` takes a value, not {value}: {with_keywords(option.help)}")
        elif option.pair and not is_text(value):
            self._add_pair(keyword, value)
        elif option.repeatable and not is_vector(value):
            items = value if isinstance(value, list) else [value]
            for number, item in enumerate(items, 1):
                self._add_term(keyword, f"{keyword} {number}" if len(items) > 1 else keyword, item)
        elif option.per_datum or option.per_unknown:
            self.words.append(f"{option.flag}={self.name(keyword, value, option.per_datum, True)}")
        else:
            self.words.append(f"{option.flag}={spell(value, 'x' if option.axes else ',')}")

    def _add_flag(self, keyword: str, value: Any) -> None:
        if not isinstance(value, bool | np.bool_):
            raise ValueError(f"`{keyword}` takes True or False, not {value!r}")
        option = option_table().get(keyword if value else f"no_{keyword}")
        if option:
            self.words.append(option.flag)

    def _add_pair(self, keyword: str, value: Any) -> None:
        if not isinstance(value, tuple | list) or len(value) != 2:
            raise ValueError(f"`{keyword}` takes a pair (A, b), or the path of a table")
        self.words.append(option_table()[keyword].flag)
        self.add_operand(f"{keyword} A", value[0], vectors=False)
        self.add_operand(f"{keyword} b", value[1], vectors=True)

    def _add_term(self, keyword: str, name: str, item: Any) -> None:
        """A name, a file or a matrix; or a tuple of that and its weight: a number, "auto" or a list."""
        option = option_table()[keyword]
        term, *weight = item if isinstance(item, tuple) else (item,)
        weighted = all(
            is_number(w) or is_vector(w) or (is_text(w) and re.match(r"auto$|[\d.]", w)) for w in weight
        )
        if len(weight) > 1 or not weighted or is_number(term):
            raise ValueError(f"`{keyword}` takes a term, a tuple (term, weight), or a list of those")
        word = self.name(name, term, False, False) if option.per_unknown else spell(term)
        self.words.append(f"{option.flag}={spell([word, *weight], '*')}")
