"""Sorts files into the packages that a person would name."""

import posixpath
import re
from collections import Counter
from collections.abc import Mapping

from gpurig.audit.model import Binary
from gpurig.audit.names import cuda_family, loaded_as

_IN_PYTHON = re.compile(r"(.*(?:/(?:site|dist)-packages|\.whl))/([^/.]+)")


def python_root(path: str) -> str | None:
    """The site-packages or wheel that holds the file."""
    found = _IN_PYTHON.match(path)
    return found[1] if found else None


def packages(files: Mapping[str, Binary]) -> dict[str, list[str]]:
    """A Python package, a family of NVIDIA's libraries in one place, or else a single file."""
    grouped: dict[tuple[str, str], list[str]] = {}
    for path, binary in files.items():
        grouped.setdefault(_name_and_place(path, binary), []).append(path)
    uses = Counter(name for name, _ in grouped)
    return {
        name if uses[name] == 1 else f"{name} in {place}": paths
        for (name, place), paths in sorted(grouped.items())
    }


def _name_and_place(path: str, binary: Binary) -> tuple[str, str]:
    family, (folder, file) = cuda_family(loaded_as(path, binary)), posixpath.split(path)
    if in_python := _IN_PYTHON.match(path):
        root, top = in_python.groups()
        return f"{family} ({top})" if family else top, root
    if family and "/usr/local/cuda" in path:
        return f"{family} (toolkit)", folder
    return family or file, folder
