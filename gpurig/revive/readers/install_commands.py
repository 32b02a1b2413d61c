"""Finds the packages in pip, conda and apt commands, for the readers of files that hold them."""

import re
import shlex
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from gpurig.revive.evidence import Evidence, Packages, Project, Standing, Statement, dropped
from gpurig.spec.requirement_lines import Line, parse_line
from gpurig.spec.requirements import Requirements
from gpurig.spec.values import BadValue

_LONGEST_COMMAND = 10_000
_COMMAND = re.compile(
    r"(?:^|[\s/;&(!%])(pip|conda|mamba|apt)(?:[0-9.]*|-get)(?: +-\S+){0,9} +(?:install|create)\b"
    r"((?:(?!&&|\|\||\s[#|>]\s|\s2>)[^;\n])*)"
)
# The options whose value is the next word.
_WITH_A_VALUE = re.compile(
    r"-[cfinoprt]|--(channel|name|prefix|file|requirement|constraint|find-links|target|timeout"
    r"|(extra-)?index-url|trusted-host|(no|only)-binary|(global|install)-option|upgrade-strategy)"
)


def logical_lines(text: str) -> Iterator[tuple[int, str]]:
    """Yield each line's number and its text, joined with those that a backslash continues."""
    pending: list[str] = []
    for number, line in enumerate([*text.split("\n"), ""], start=1):
        pending.append(line.rstrip())
        if not pending[-1].endswith("\\"):
            yield number - len(pending) + 1, " ".join(it.removesuffix("\\") for it in pending)
            pending = []


def read_commands(
    project: Project, path: Path, commands: Iterable[tuple[int, str]], standing: Standing
) -> Evidence:
    """Return what the shell commands install. Each comes with its line's number."""
    pip: list[Line] = []
    conda: list[tuple[Line, str]] = []
    apt: dict[str, str] = {}
    for number, command in commands:
        for tool, arguments in _COMMAND.findall(command[:_LONGEST_COMMAND]):
            words = list(_operands(arguments))
            if tool == "pip":
                pip += parsed_lines(words, path, number)
            elif tool == "apt":
                apt |= {it.partition("=")[0]: project.place(path, number) for it in words}
            else:
                conda += [(Line(file=str(path), number=number), it) for it in words]
    packages = Packages(Requirements(pip), conda, spec_can_read=False)
    return Evidence(
        statements=[] if packages.is_empty else [Statement(packages, standing)], apt=apt
    )


def _operands(arguments: str) -> Iterator[str]:
    try:
        words = iter(shlex.split(arguments, comments=False))
    except ValueError:
        return
    for word in words:
        if word.startswith("#"):
            return
        if _WITH_A_VALUE.fullmatch(word):
            next(words, None)
        elif not word.startswith(("-", "<", "[")) and "$" not in word:
            yield word


def declared_lines(requests: Iterable[tuple[int | None, str]], path: Path) -> Evidence:
    """Parse a package list's requests, each with its line's number, and warn of any that fails."""
    found, findings = Requirements(files=[path]), []
    for number, request in requests:
        try:
            found.lines.append(replace(parse_line(request, []), file=str(path), number=number))
        except BadValue as error:
            findings.append(dropped(path, number, request, error.problem))
    return Evidence(Packages(found, spec_can_read=False), findings=findings)


def parsed_lines(requests: Iterable[str], path: Path, number: int | None) -> list[Line]:
    """Parse the requests that name a package or an address, and pass over the rest."""
    lines = []
    for request in filter(None, requests):
        with suppress(BadValue):
            lines.append(replace(parse_line(request, []), file=str(path), number=number))
    return lines
