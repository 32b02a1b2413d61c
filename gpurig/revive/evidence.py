"""The lines of a project's files, and what has been decided about each."""

import re
from dataclasses import dataclass, field, replace

from gpurig.compat.tables import load_table
from gpurig.findings import Finding
from gpurig.spec.requirement_lines import Line
from gpurig.spec.requirements import Index


def is_among(name: str | None, key: str) -> bool:
    return any(re.fullmatch(pattern, name or "") for pattern in load_table("old_projects")[key])


@dataclass
class Worksheet:
    # What the files say in pip's own words. The spec refers to them for these.
    lines: list[Line]
    indexes: list[Index]
    # What the spec has to say itself, by name, each with its reason.
    pip: dict[str, tuple[Line, str]] = field(default_factory=dict)
    conda: dict[str, str] = field(default_factory=dict)
    without: dict[str, str] = field(default_factory=dict)
    # Values that the files give for the spec's keys, with where each stands.
    keys: dict[str, tuple[str, str]] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)

    @property
    def wanted(self) -> list[Line]:
        kept = (it for it in self.lines if it.name not in self.without and it.name not in self.pip)
        return [*kept, *(line for line, _ in self.pip.values())]

    def named(self, name: str) -> list[Line]:
        return [line for line in self.wanted if line.name == name]

    def drop(self, line: Line, reason: str, quietly: bool = False) -> None:
        name = str(line.name)
        self.pip.pop(name, None)
        if any(it.name == name for it in self.lines):
            self.without[name] = reason
        problem = f"{line.request} is dropped: {reason}."
        remedy = (
            "Nothing need change." if quietly else "If the project needs it, build it in a step."
        )
        self.findings.append(
            line.finding("line-dropped", "note" if quietly else "warning", problem, remedy)
        )

    def change(self, line: Line, reason: str, name: str | None = None, specifier: str = "") -> None:
        new = replace(line, name=name or line.name, specifier=specifier, hashes=())
        if new.name != line.name:
            self.pip.pop(str(line.name), None)
            if any(it.name == line.name for it in self.lines):
                self.without[str(line.name)] = reason
        self.pip[str(new.name)] = new, f"was {line.request}: {reason}"
        self.warn(line, f"{line.request} becomes {new.request}: {reason}.")

    def warn(self, line: Line, problem: str) -> None:
        remedy = "If that matters, edit the spec."
        self.findings.append(line.finding("line-changed", "warning", problem, remedy))

    def note(self, line: Line, problem: str) -> None:
        self.findings.append(
            line.finding("line-translated", "note", problem, "Nothing need change.")
        )
