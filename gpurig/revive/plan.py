"""The packages that a draft will ask for, with a record of each change to the project's list."""

import re
from dataclasses import dataclass, field, replace

from packaging.specifiers import SpecifierSet

from gpurig.compat.tables import load_table
from gpurig.findings import Finding
from gpurig.spec.requirement_lines import Line
from gpurig.spec.requirements import Index

EDIT_THE_SPEC = "If that matters, edit the spec."


def is_listed(name: str | None, key: str) -> bool:
    """Whether `name` matches a pattern in the list `key` of the old_projects table."""
    return any(re.fullmatch(pattern, name or "") for pattern in load_table("old_projects")[key])


@dataclass(frozen=True)
class Bound:
    """A limit on a package's version, or on Python's, that the project's code depends on."""

    name: str
    specifier: str
    reason: str
    # Whether it outranks the authors' own pin, as it does once the code has failed without it.
    is_proven: bool = False
    # For a lower limit, the day on which the release came out.
    since: str | None = None

    def allows(self, version: str) -> bool:
        return Line(specifier=self.specifier).allows(version.partition("+")[0])


@dataclass(frozen=True)
class Change(Finding):
    """A warning that the project does not get a version that it asked for."""

    # Each name that changed, with what it became.
    moves: frozenset[tuple[str, str]] = frozenset()


@dataclass
class PackagePlan:
    """The project's requirements, and the spec entries that override them.

    The spec refers to the project's file for `lines`, so those are never edited. A line is dropped
    by naming its package in `without`, and changed by adding an entry to `pip`.
    """

    lines: list[Line]
    indexes: list[Index]
    # The entries for the spec's keys of the same names. Each is stored under its package's name,
    # with the reason that the spec gives in a comment.
    pip: dict[str, tuple[Line, str]] = field(default_factory=dict)
    conda: dict[str, str] = field(default_factory=dict)
    without: dict[str, str] = field(default_factory=dict)
    # Values that the project states for other keys, each with the place that states it.
    keys: dict[str, tuple[str, str]] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)
    # The apt packages beyond the usual tools, each with its reason.
    apt: dict[str, str] = field(default_factory=dict)
    bounds: list[Bound] = field(default_factory=list)
    # The name of the framework that most of the code imports, which must get the GPU.
    framework: str | None = None
    # The latest day to which as_of may move for a package that did not exist yet.
    last_day: str | None = None

    @property
    def requirements(self) -> list[Line]:
        """The pip requirements that are in effect after the changes so far."""
        kept = (it for it in self.lines if it.name not in self.without and it.name not in self.pip)
        return [*kept, *(line for line, _ in self.pip.values())]

    def named(self, name: str) -> list[Line]:
        return [line for line in self.requirements if line.name == name]

    def add(self, line: Line, reason: str) -> None:
        """Ask for a package that the project's main list lacks."""
        self.pip[str(line.name)] = replace(line, hashes=()), reason

    def bounds_on(self, name: str) -> list[Bound]:
        return [it for it in self.bounds if it.name == name]

    def drop(self, line: Line, reason: str, quietly: bool = False) -> None:
        """Leave a package out, and report that as a warning, or as a note if `quietly`."""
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
        """Replace a requirement, and warn of it. With no `specifier`, any version will do."""
        new = replace(line, name=name or line.name, specifier=specifier, hashes=())
        if new.name != line.name:
            self.pip.pop(str(line.name), None)
            if any(it.name == line.name for it in self.lines):
                self.without[str(line.name)] = reason
        self.pip[str(new.name)] = new, f"was {line.request}: {reason}"
        self.warn_of_move(line, new.request, f": {reason}")

    def hold(self, bound: Bound) -> None:
        """Keep a package within a bound, in place of any exact pin."""
        lines = self.named(bound.name)
        if lines and lines[0].specifier.startswith(("==", "~=")):
            self.change(lines[0], bound.reason, specifier=bound.specifier)
            return
        line = lines[0] if lines else Line(name=bound.name)
        specifier = str(SpecifierSet(line.specifier) & bound.specifier)
        self.without.pop(bound.name, None)
        self.add(replace(line, specifier=specifier), bound.reason)

    def warn(self, line: Line, problem: str) -> None:
        self.findings.append(line.finding("line-changed", "warning", problem, EDIT_THE_SPEC))

    def warn_of_move(self, line: Line, new: str, why: str = "") -> None:
        """Warn that a line becomes `new`. `why` ends the sentence, and starts with punctuation."""
        problem = f"{line.request} becomes {new}{why}."
        warning = line.finding("line-changed", "warning", problem, EDIT_THE_SPEC)
        self.findings.append(Change(**vars(warning), moves=frozenset({(str(line.name), new)})))

    def note(self, line: Line, problem: str) -> None:
        self.findings.append(
            line.finding("line-translated", "note", problem, "Nothing need change.")
        )
