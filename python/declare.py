"""declare.py OUTPUT VERSION HEADER...: writes cffi's module for what the headers declare."""

import re
import sys
from pathlib import Path

from cffi import FFI

# What the package looks up in other libraries.
OTHERS = """
int PMPI_Init(int *, char ***);
int PetscInitialize(int *, char ***, const char *, const char *);
int sigaction(int, const void *, void *);
"""


def declarations(header: Path) -> str:
    """cffi has no preprocessor: it takes declarations, and macros that are plain numbers."""
    text = re.sub(r"#ifdef __cplusplus.*?#endif", "", header.read_text(), flags=re.DOTALL)
    numbers = re.findall(r"^#define (\w+) (?:\(|tikho_status\))*(-?\d+)", text, flags=re.MULTILINE)
    text = re.sub(r"^#.*|TIKHO_API", "", text, flags=re.MULTILINE)
    return "".join(f"#define {name} {value}\n" for name, value in numbers) + text


if __name__ == "__main__":
    ffi = FFI()
    ffi.set_source("tikho._ffi", None)
    ffi.cdef("".join(declarations(Path(header)) for header in sys.argv[3:]))
    ffi.cdef(OTHERS)
    ffi.emit_python_code(sys.argv[1])
    with open(sys.argv[1], "a") as module:
        print(f"version = {sys.argv[2]!r}", file=module)
