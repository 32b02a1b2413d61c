"""Drops the lines that never belonged to the project, and all but one CUDA build of a library."""

import re
from collections.abc import Collection

from gpurig.revive.frameworks import cuda_of_release, unofficial_package_reason
from gpurig.revive.plan import PackagePlan, is_listed
from gpurig.spec.requirement_lines import Line
from gpurig.versions import cuda_serves

# Matches the name of one build of a library, such as cupy-cuda102, mxnet-cu92mkl or faiss-gpu. The
# groups are the library, the CUDA prefix, and CUDA's major and minor version.
_BUILD = re.compile(r"(.+?)-(?:(cu|cuda)([0-9]{1,2})([0-9x])(?:mkl)?|gpu|cpu|mkl)")


def drop_unusable_packages(plan: PackagePlan, imported: Collection[str]) -> None:
    """Drop what `pip freeze` picked up from the author's machine, and what cannot be installed."""
    is_desktop = sum(is_listed(it.name, "system_only") for it in plan.requirements) > 1
    for line in [it for it in plan.requirements if it.name and not it.marker]:
        name = str(line.name)
        is_used = name.replace("-", "_") in imported or name.removeprefix("py") in imported
        if is_listed(name, "system_only"):
            plan.drop(line, "it is a part of Debian or Ubuntu, and not on PyPI", quietly=True)
        elif is_desktop and is_listed(name, "desktop") and not is_used:
            plan.drop(line, "it belongs to Ubuntu's desktop", quietly=True)
        elif is_listed(name, "backports"):
            plan.drop(line, "this Python has it built in", quietly=True)
        elif is_listed(name, "other_systems"):
            plan.drop(line, "it is for Windows or macOS", quietly=True)
        elif reason := unofficial_package_reason(line):
            plan.drop(line, reason)
        elif re.fullmatch(
            r"0\.0\.0|.*\.dev[0-9]*(\+.*)?|.*\+g?[0-9a-f]{7,}", line.exact_version or ""
        ):
            plan.drop(line, "that version was built on the author's machine")


def built_for(line: Line) -> str | None:
    """Return the CUDA version that a package's name or pinned release ties it to, if any."""
    build = _BUILD.fullmatch(line.name or "")
    if build and build[2] and not build[1].startswith("nvidia"):
        return f"{build[3]}.{build[4].replace('x', '2')}"
    return cuda_of_release(line)


def keep_one_build_each(plan: PackagePlan, cuda: str) -> None:
    """Keep one build of each library, and switch it to the spec's CUDA where its name allows."""
    builds_by_library: dict[str, list[Line]] = {}
    for line in plan.requirements:
        build = _BUILD.fullmatch(line.name or "")
        if line.name and not line.name.startswith("nvidia"):
            builds_by_library.setdefault(build[1] if build else line.name, []).append(line)
    for lines in builds_by_library.values():
        best = max(lines, key=lambda it: _rank(it, cuda))
        for other in (it for it in lines if it.name != best.name):
            plan.drop(other, f"{best.name} is another build of it, for CUDA {cuda}", quietly=False)
        needed, build = built_for(best), _BUILD.fullmatch(best.name or "")
        if not needed or cuda_serves(cuda, needed):
            continue
        if build and build[2]:
            name = f"{build[1]}-{build[2]}{cuda.replace('.', '')}"
            plan.change(best, f"the spec has CUDA {cuda}", name, best.specifier)
        else:
            plan.warn(best, f"{best.request} needs CUDA {needed}, so on {cuda} it has no GPU.")


def _rank(line: Line, cuda: str) -> tuple[bool, bool, int]:
    """Rank a build: one for this CUDA is best, then any GPU build, then the shortest name."""
    needed, name = built_for(line), str(line.name)
    return (
        bool(needed and cuda_serves(cuda, needed)),
        bool(needed) or name.endswith("-gpu"),
        -len(name),
    )
