"""Turns a project's package list into a plan, translating the lines that pip cannot use.

A conda line becomes a key of the spec, a package from PyPI or a package from conda-forge.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name

from gpurig.compat.tables import known_modules, load_table
from gpurig.findings import BadInput, ToolFailed
from gpurig.frameworks import PACKAGES, names_a_framework
from gpurig.lock.conda import depends_on_python
from gpurig.revive.evidence import Packages
from gpurig.revive.frameworks import CONDA_CUDA_PACKAGES, CONDA_PREFIXES_WITH_CUDA_TAG, cuda_in_tag
from gpurig.revive.plan import PackagePlan, is_listed
from gpurig.spec.problems import quoted
from gpurig.spec.requirement_lines import Line
from gpurig.spec.values import parse_requirement

# Matches [channel::]name[operator version][=build].
_LINE = re.compile(
    r"(?:\S+::)?(\w[\w.-]*) *(?:([<>=!~]*) *([0-9*][^= ]*(?:(?<=[<>!])=[^= ]*)*))?(?:[= ]+(\S+))?",
    re.ASCII,
)
# The conda packages for which the spec has a key, with that key.
_KEYS = {"python": "python", "cudnn": "cudnn", "nccl": "nccl"} | dict.fromkeys(
    ["cudatoolkit", "cuda-version", "cuda-toolkit", "cuda", *CONDA_CUDA_PACKAGES], "cuda"
)
_ONLY_ON_CONDA = {"python", "cudatoolkit"} | {
    name for it in PACKAGES.values() for name in it.conda_names if not it.is_held_by(name)
}
_LONGEST_LINE = 200
_ALWAYS_INSTALLED = ("pip", "setuptools", "wheel")


@dataclass(frozen=True)
class _CondaLine:
    where: Line
    text: str
    name: str
    operator: str
    version: str
    build: str

    @property
    def place(self) -> str:
        return f"{Path(self.where.file).name}:{self.where.number}"


def plan_packages(packages: Packages) -> tuple[PackagePlan, bool]:
    """Return the plan, and whether the spec can refer to the project's file.

    The spec skips an invalid line by naming its package under `without`. If such a line names no
    package, the spec cannot refer to the file, and has to list the valid lines itself.
    """
    found, conda_lines = packages.requirements, list(packages.conda_lines)
    plan, can_refer = PackagePlan(found.lines, found.indexes), True
    # People copy from `conda list` into a requirements file, and write pip's two equals signs.
    if any(it.name in _ONLY_ON_CONDA and not it.is_direct for it in found.lines):
        renamed = {*_ONLY_ON_CONDA, *load_table("old_projects")["conda_to_pypi"]}
        for line in (it for it in found.lines if it.name in renamed and not it.is_direct):
            plan.without[str(line.name)] = "this is its name in conda"
            conda_lines += [] if line.is_constraint else [(line, f"{line.name}{line.specifier}")]
    for fault in found.faults:
        finding, name = fault.finding, fault.name
        where = Line(file=finding.file or "", number=finding.line, name=name)
        if finding.severity != "error":
            plan.findings.append(finding)
            continue
        can_refer = can_refer and name is not None
        plan.without |= {name: "pip cannot use this line"} if name else {}
        if is_conda_syntax(fault.text):
            conda_lines.append((where, fault.text))
        elif name and re.search(r"@ *file:///.*(conda|/build/|/tmp/)", fault.text):
            plan.change(where, "its path was on the machine where conda built it")
        else:
            problem = f"This line is dropped: {finding.problem}"
            plan.findings.append(
                replace(finding, code="line-dropped", severity="warning", problem=problem)
            )
    # The spec's `pip` key can hold neither an index nor an address.
    if not can_refer and (found.indexes or any(line.is_direct for line in found.lines)):
        raise BadInput(*found.findings)
    translate_conda(conda_lines, plan)
    return plan, can_refer and packages.spec_can_read


def is_conda_syntax(text: str) -> bool:
    """Whether a line has conda's single equals sign, as in `numpy=1.19.2=py37_0`."""
    return bool(re.fullmatch(r"\w[\w.-]* *= *[0-9][^=]*(=\S+)?", text))


def translate_conda(conda_lines: Sequence[tuple[Line, str]], plan: PackagePlan) -> None:
    """Add conda's lines to the plan. Python packages come from PyPI, programs from conda-forge."""
    lines = []
    for where, text in conda_lines:
        is_short = len(text) <= _LONGEST_LINE
        if is_short and (found := _LINE.fullmatch(re.sub(r" *([,|]) *", r"\1", text))):
            name, operator, version, build = (part or "" for part in found.groups())
            lines.append(_CondaLine(where, text, name.lower(), operator, version, build))
        else:
            plan.drop(replace(where, name=quoted(text)), "it is not a conda package")
    packages = [line for line in lines if not _handle_without_package(line, plan)]
    needs_python: dict[str, bool] = {}
    known = {*known_modules().values(), *load_table("old_projects")["conda_to_pypi"]}
    unknown = [it.name for it in packages if not it.build and it.name not in known]
    unknown = [it for it in unknown if not names_a_framework(it)]
    # If the network is down, the later check against the package index reports it.
    with suppress(ToolFailed):
        needs_python = depends_on_python(unknown)
    for line in packages:
        is_python = "py" in line.build if line.build else needs_python.get(line.name, True)
        is_python = is_python or names_a_framework(line.name)
        if is_listed(line.name, "conda_programs") or not (is_python or line.build):
            plan.conda[line.name] = f"was {line.text}"
            plan.note(line.where, f"{line.text} comes from conda-forge, in a version that fits.")
        elif is_python or line.name in load_table("old_projects")["conda_to_pypi"]:
            _to_pypi(line, plan)
        else:
            _drop(line, "it was only a dependency of other conda packages", plan)


def _handle_without_package(line: _CondaLine, plan: PackagePlan) -> bool:
    """Turn the line into a key of the spec, or drop it. Return False if it needs a package."""
    tag = cuda_in_tag(f"{line.name} {line.build}")
    if tag and line.name.startswith(("cuda", *CONDA_PREFIXES_WITH_CUDA_TAG)):
        plan.keys.setdefault("cuda", (tag, line.place))
    if key := _KEYS.get(line.name):
        exact = (
            re.match(r"[0-9]+\.[0-9]+", line.version) if line.operator in ("", "=", "==") else None
        )
        if exact or key in ("cudnn", "nccl"):
            plan.keys[key] = (
                exact[0] if exact and key in ("python", "cuda") else "true",
                line.place,
            )
        elif key == "python":
            plan.keys["python range"] = _specifier(line, False), line.place
        plan.note(line.where, f"{line.text} goes into the {key} key.")
    elif line.name in _ALWAYS_INSTALLED:
        _drop(line, "every environment has it", plan)
    elif is_listed(line.name, "conda_internals"):
        _drop(line, "only conda's own builds need it", plan)
    else:
        return False
    return True


def _drop(line: _CondaLine, reason: str, plan: PackagePlan) -> None:
    problem = f"{line.text} is dropped: {reason}."
    plan.findings.append(
        line.where.finding("line-dropped", "note", problem, "Nothing need change.")
    )


def _to_pypi(line: _CondaLine, plan: PackagePlan) -> None:
    name = canonicalize_name(load_table("old_projects")["conda_to_pypi"].get(line.name, line.name))
    if any(it.name == name for it in plan.requirements):
        _drop(line, f"another line asks for {name}", plan)
        return
    new = replace(line.where, name=name, specifier=_specifier(line, name.startswith("opencv")))
    if not parse_requirement(new.request):
        plan.drop(replace(line.where, name=quoted(line.text)), "PyPI has no such name")
        return
    plan.pip[name] = new, f"was conda's {line.text}"
    plan.note(line.where, f"{line.text} becomes PyPI's {new.request}.")


def _specifier(line: _CondaLine, has_more_parts: bool) -> str:
    """Translate conda's version bounds into pip's, or into none if pip cannot express them.

    To conda, =1.19 means any 1.19.x. `has_more_parts` is for packages whose versions on PyPI are
    longer than conda's, as OpenCV's are.
    """
    version = line.version.rstrip(".*") if line.operator in ("", "=", "==") else None
    if version is None:
        text = line.operator + line.version
    else:
        is_exact = version.count(".") >= 2 and not has_more_parts and "*" not in line.version
        text = version and f"=={version}{'' if is_exact else '.*'}"
    try:
        return str(SpecifierSet(text))
    except InvalidSpecifier:
        return ""
