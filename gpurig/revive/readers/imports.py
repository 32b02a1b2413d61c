"""Finds the modules that the project's Python files and notebooks import."""

import os
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from gpurig.revive.evidence import Evidence, Project
from gpurig.spec.text import normalized_lines

PACKAGE_LISTS = ()
_MAX_FILES = 5000
_MAX_BYTES_PER_FILE = 500_000
# A pattern reads Python 2 code too. A line may start with a quote, as it does in a notebook's JSON.
_IMPORT = re.compile(
    r'(?m)^[ \t"]*(?:import[ \t]+([\w., ]+)|from[ \t]+([\w.]+)[ \t]+import[ \t]+(\([^()]*|[\w, ]*))'
)


def read(project: Project, earlier: Evidence) -> Evidence:
    return Evidence(imports=imported_modules(project.folder))


def imported_modules(folder: Path) -> dict[str, tuple[Path, int]]:
    """Map each module to the file and line of its first import.

    `from a import b` gives both `a` and `a.b`, because `b` may be a module.
    """
    found: dict[str, tuple[Path, int]] = {}
    for path in islice(_code_files(folder), _MAX_FILES):
        with path.open("rb") as file:
            text = "\n".join(normalized_lines(file.read(_MAX_BYTES_PER_FILE)))
        for match in _IMPORT.finditer(text):
            names = [part.split()[0] for part in (match[1] or "").split(",") if part.strip()]
            if match[2]:
                names += [match[2], *(f"{match[2]}.{it}" for it in re.findall(r"\w+", match[3]))]
            for name in (it for it in names if it not in found):
                found[name] = path, text.count("\n", 0, match.start()) + 1
    return found


def _code_files(top: Path) -> Iterator[Path]:
    """Yield the code files in a fixed order, skipping hidden folders and installed environments."""
    for folder, folders, names in os.walk(top):
        is_environment = "pyvenv.cfg" in names or "conda-meta" in folders
        folders[:] = [] if is_environment else sorted(it for it in folders if it[0] != ".")
        paths = (Path(folder, it) for it in sorted(names) if it.endswith((".py", ".ipynb")))
        yield from filter(os.path.isfile, paths)
