"""Translates conda's lines into keys, PyPI's packages and conda-forge's."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name

from gpurig.compat.tables import load_table
from gpurig.findings import ToolFailed
from gpurig.lock.conda import depends_on_python
from gpurig.revive.evidence import Worksheet, is_among
from gpurig.spec.problems import quoted
from gpurig.spec.requirement_lines import Line

_LINE = re.compile(
    r"(?:\S+::)?(\w[\w.-]*) *(?:([<>=!~]*) *([0-9*][^= ]*(?:(?<=[<>!])=[^= ]*)*))?(?:[= ]+(\S+))?"
)
_KEYS = {"python": "python", "cudnn": "cudnn", "nccl": "nccl"} | dict.fromkeys(
    ["cudatoolkit", "pytorch-cuda", "cuda-version", "cuda-toolkit", "cuda"], "cuda"
)
_ALWAYS_THERE = ("pip", "setuptools", "wheel")


@dataclass(frozen=True)
class _Conda:
    where: Line
    text: str
    name: str
    operator: str
    version: str
    build: str

    @property
    def place(self) -> str:
        return f"{self.where.file}:{self.where.number}"


def is_condas(text: str) -> bool:
    return bool(re.fullmatch(r"\w[\w.-]* *= *[0-9][^=]*(=\S+)?", text))


def translate_conda(typed: Sequence[tuple[Line, str]], sheet: Worksheet) -> None:
    lines = []
    for where, text in typed:
        if found := _LINE.fullmatch(re.sub(r" *([,|]) *", r"\1", text)):
            name, operator, version, build = (part or "" for part in found.groups())
            lines.append(_Conda(where, text, name.lower(), operator, version, build))
        else:
            sheet.drop(replace(where, name=quoted(text)), "it is not a conda package")
    packages = [line for line in lines if not _is_settled(line, sheet)]
    is_pythons: dict[str, bool] = {}
    with suppress(ToolFailed):  # The look-up of PyPI, which follows, reports a lack of network.
        is_pythons = depends_on_python([it.name for it in packages if not it.build])
    for line in packages:
        is_python = "py" in line.build if line.build else is_pythons.get(line.name, True)
        if is_among(line.name, "conda_programs") or not (is_python or line.build):
            sheet.conda[line.name] = f"was {line.text}"
            sheet.note(line.where, f"{line.text} comes from conda-forge, in a version that fits.")
        elif is_python or line.name in load_table("old_projects")["conda_to_pypi"]:
            _to_pypi(line, sheet)
        else:
            _drop(line, "it was only a dependency of other conda packages", sheet)


def _is_settled(line: _Conda, sheet: Worksheet) -> bool:
    tag = re.search(
        r"(?:^cuda|_cuda|_cu)([0-9]{1,2}?)\.?([0-9])(?![0-9])", f"{line.name} {line.build}"
    )
    if tag and line.name.startswith(("pytorch", "cuda")):
        sheet.keys.setdefault("cuda", (f"{tag[1]}.{tag[2]}", line.place))
    if key := _KEYS.get(line.name):
        exact = (
            re.match(r"[0-9]+\.[0-9]+", line.version) if line.operator in ("", "=", "==") else None
        )
        if exact or key in ("cudnn", "nccl"):
            sheet.keys[key] = (
                exact[0] if exact and key in ("python", "cuda") else "true",
                line.place,
            )
        elif key == "python":
            sheet.keys["python range"] = _specifier(line, False), line.place
        sheet.note(line.where, f"{line.text} goes into the {key} key.")
    elif line.name in _ALWAYS_THERE:
        _drop(line, "every environment has it", sheet)
    elif is_among(line.name, "conda_internals"):
        _drop(line, "only conda's own builds need it", sheet)
    else:
        return False
    return True


def _drop(line: _Conda, reason: str, sheet: Worksheet) -> None:
    problem = f"{line.text} is dropped: {reason}."
    sheet.findings.append(
        line.where.finding("line-dropped", "note", problem, "Nothing need change.")
    )


def _to_pypi(line: _Conda, sheet: Worksheet) -> None:
    name = canonicalize_name(load_table("old_projects")["conda_to_pypi"].get(line.name, line.name))
    if any(it.name == name for it in sheet.wanted):
        _drop(line, f"another line asks for {name}", sheet)
        return
    new = replace(line.where, name=name, specifier=_specifier(line, name.startswith("opencv")))
    sheet.pip[name] = new, f"was conda's {line.text}"
    sheet.note(line.where, f"{line.text} becomes PyPI's {new.request}.")


def _specifier(line: _Conda, has_more_parts: bool) -> str:
    """To conda, =1.19 means any 1.19. What pip cannot say is left open."""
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
