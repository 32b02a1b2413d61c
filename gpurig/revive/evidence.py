"""What a project's files say about its environment, and the interface of their readers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol, TypeVar

from gpurig.spec.requirement_lines import Line
from gpurig.spec.requirements import Requirements

Value = TypeVar("Value")


@dataclass(frozen=True)
class Project:
    folder: Path
    # The one file from which the project's packages are taken.
    package_list: Path


@dataclass(frozen=True)
class Packages:
    """The content of a project's package list."""

    # The lines in pip's syntax, with the files that they came from.
    requirements: Requirements
    # The lines in conda's syntax, each as its location and its text.
    conda_lines: Sequence[tuple[Line, str]] = ()
    # Whether a spec's `requirements` key can read this kind of file. If it cannot, the draft
    # lists the packages under `pip`.
    spec_can_read: bool = True


@dataclass(frozen=True)
class Evidence:
    """What one reader found, or several together. A reader fills in only what its files tell."""

    packages: Packages | None = None
    # Values for the spec's keys, such as "python", each with the place that states it.
    keys: Mapping[str, tuple[str, str]] = field(default_factory=dict)
    # The modules that the code imports, each with the file and line of one such import.
    imports: Mapping[str, tuple[Path, int]] = field(default_factory=dict)
    # The date on which the package list last changed, as YYYY-MM-DD.
    day: str | None = None

    def merged_with(self, later: "Evidence") -> "Evidence":
        """Combine the two. Where both have an answer, this one's is kept."""
        return Evidence(
            packages=self.packages or later.packages,
            keys=_merged(self.keys, later.keys),
            imports=_merged(self.imports, later.imports),
            day=self.day or later.day,
        )


class Reader(Protocol):
    """Reads one kind of project file. A module with these two names is a reader."""

    @property
    def PACKAGE_LISTS(self) -> Sequence[str]:
        """Glob patterns for the package lists that it reads, with the preferred one first.

        A reader with patterns runs only if one of its files is the project's package list.
        A reader of any other evidence has none, and always runs.
        """

    def read(self, project: Project, earlier: Evidence) -> Evidence:
        """Return what the files say, without running or changing any of them.

        `earlier` holds what the preceding readers found. The package list is always read first.
        """


def _merged(first: Mapping[str, Value], second: Mapping[str, Value]) -> dict[str, Value]:
    return {**first, **{key: value for key, value in second.items() if key not in first}}
