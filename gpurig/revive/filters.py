"""Drops the lines that never belonged to the project, and all but one CUDA build of a library."""

import re
from collections.abc import Collection

from gpurig.compat.tables import load_table
from gpurig.revive.evidence import Worksheet, is_among
from gpurig.spec.requirement_lines import Line
from gpurig.spec.values import is_not_apache_tvm
from gpurig.versions import cuda_serves, numbers

_BUILD = re.compile(r"(.+?)-(?:(cu|cuda)([0-9]{1,2})([0-9x])(?:mkl)?|gpu|cpu|mkl)")


def weed(sheet: Worksheet, imported: Collection[str]) -> None:
    is_desktop = sum(is_among(it.name, "system_only") for it in sheet.wanted) > 1
    for line in [it for it in sheet.wanted if it.name and not it.marker]:
        name = str(line.name)
        is_used = name.replace("-", "_") in imported or name.removeprefix("py") in imported
        if is_among(name, "system_only"):
            sheet.drop(line, "it is a part of Debian or Ubuntu, and not on PyPI", quietly=True)
        elif is_desktop and is_among(name, "desktop") and not is_used:
            sheet.drop(line, "it belongs to Ubuntu's desktop", quietly=True)
        elif is_among(name, "backports"):
            sheet.drop(line, "this Python has it built in", quietly=True)
        elif is_among(name, "other_systems"):
            sheet.drop(line, "it is for Windows or macOS", quietly=True)
        elif is_not_apache_tvm(name) and not line.is_direct:
            sheet.drop(line, "Apache does not publish it; give the tvm key your own build")
        elif re.fullmatch(
            r"0\.0\.0|.*\.dev[0-9]*(\+.*)?|.*\+g?[0-9a-f]{7,}", line.exact_version or ""
        ):
            sheet.drop(line, "that version was built on the author's machine")


def built_for(line: Line) -> str | None:
    """The CUDA that a package's name or release ties it to."""
    build = _BUILD.fullmatch(line.name or "")
    if build and build[2] and not build[1].startswith("nvidia"):
        return f"{build[3]}.{build[4].replace('x', '2')}"
    version = re.match(r"[0-9]+\.[0-9]+", line.exact_version or "")
    if line.name != "tensorflow-gpu" or not version:
        return None
    rows = load_table("old_projects")["tensorflow_cuda"]
    return next((rows[it] for it in reversed(rows) if numbers(it) <= numbers(version[0])), None)


def one_build_each(sheet: Worksheet, cuda: str) -> None:
    families: dict[str, list[Line]] = {}
    for line in sheet.wanted:
        build = _BUILD.fullmatch(line.name or "")
        if line.name and not line.name.startswith("nvidia"):
            families.setdefault(build[1] if build else line.name, []).append(line)
    for lines in families.values():
        best = max(lines, key=lambda it: _merit(it, cuda))
        for other in (it for it in lines if it.name != best.name):
            sheet.drop(other, f"{best.name} is another build of it, for CUDA {cuda}", quietly=False)
        needed, build = built_for(best), _BUILD.fullmatch(best.name or "")
        if not needed or cuda_serves(cuda, needed):
            continue
        if build and build[2]:
            name = f"{build[1]}-{build[2]}{cuda.replace('.', '')}"
            sheet.change(best, f"the spec has CUDA {cuda}", name, best.specifier)
        else:
            sheet.warn(best, f"{best.request} needs CUDA {needed}, so on {cuda} it has no GPU.")


def _merit(line: Line, cuda: str) -> tuple[bool, bool, int]:
    needed, name = built_for(line), str(line.name)
    return (
        bool(needed and cuda_serves(cuda, needed)),
        bool(needed) or name.endswith("-gpu"),
        -len(name),
    )
