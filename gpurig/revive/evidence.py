"""What a project's files say about its environment, and the interface of their readers."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, Literal, Protocol

from gpurig.compat.breaks import Break
from gpurig.findings import Finding
from gpurig.spec.problems import quoted
from gpurig.spec.requirement_lines import Line
from gpurig.spec.requirements import Requirements
from gpurig.spec.text import normalized_lines

MOST_BYTES_PER_FILE = 500_000
# Folders whose code the project does not need in order to run.
_SIDE_FOLDERS = {"test", "tests", "testing", "unittests", "doc", "docs", "build", "dist"}

# A declared package is always installed. An instructed one, as in a README's `pip install`, is
# installed if the project has no package list. A mentioned one is installed if it is imported.
Standing = Literal["declared", "instructed", "mentioned"]
# An import is required at a module's top level, lazy inside a function or a notebook, and optional
# where the code can do without it.
Strength = Literal["optional", "lazy", "required"]


@dataclass(frozen=True)
class Project:
    folder: Path
    # The file that the reader of a package list is to read. Others get the main list, if any.
    package_list: Path | None
    # Its files as POSIX paths within the folder, the shallowest first.
    files: Sequence[str] = ()

    def named(self, *patterns: str, depth: int = 100) -> Iterator[Path]:
        """Yield the files whose name, in lower case, matches a pattern. Depth 0 is the top."""
        for file in self.files:
            if file.count("/") > depth:
                return
            name = file.rpartition("/")[2].lower()
            if any(fnmatchcase(name, it) for it in patterns):
                yield self.folder / file

    def ending(self, *suffixes: str) -> list[str]:
        return [it for it in self.files if it.endswith(suffixes)]

    def place(self, path: Path | str, line: int | None = None) -> str:
        """Name a file and a line as a comment in the spec does, whichever folder holds them."""
        path = Path(path)
        inside = path.relative_to(self.folder) if path.is_relative_to(self.folder) else path.name
        return f"{inside}:{line}" if line else str(inside)


def is_side_file(file: str) -> bool:
    """Whether a path within the project is of its tests, its documents or a build's output."""
    *folders, name = file.lower().split("/")
    is_test = name.startswith("test_") or name.endswith("_test.py") or name == "conftest.py"
    return is_test or not _SIDE_FOLDERS.isdisjoint(folders)


def dropped(path: Path, line: int | None, text: str, reason: str) -> Finding:
    """Return the warning that a part of a package list is passed over. `reason` is a sentence."""
    problem = f"{quoted(text) if text else 'This line'} is dropped. {reason}"
    remedy = "If the project needs it, add it to the spec."
    return Finding("line-dropped", "warning", problem, remedy, str(path), line)


def text_of(path: Path) -> str:
    """Return the start of a file, with plain line ends, quotes and spaces."""
    with path.open("rb") as file:
        return "\n".join(normalized_lines(file.read(MOST_BYTES_PER_FILE)))


@dataclass(frozen=True)
class Packages:
    """The packages that one file names."""

    # The lines in pip's syntax, with the files that they came from.
    requirements: Requirements
    # The lines in conda's syntax, each as its location and its text.
    conda_lines: Sequence[tuple[Line, str]] = ()
    # Whether a spec's `requirements` key can read this kind of file. If it cannot, the draft
    # lists the packages under `pip`.
    spec_can_read: bool = True

    @property
    def is_empty(self) -> bool:
        found = self.requirements
        return not (found.lines or found.faults or self.conda_lines)


@dataclass(frozen=True)
class Statement:
    """Packages that a file other than the main list names."""

    packages: Packages
    standing: Standing


@dataclass(frozen=True)
class Need:
    """The strongest import of a module that is neither the project's nor Python's own."""

    strength: Strength
    place: str
    files: int = 1  # How many files import it.


@dataclass(frozen=True)
class Evidence:
    """What one reader found, or several together. A reader fills in only what its files tell."""

    packages: Packages | None = None
    statements: Sequence[Statement] = ()
    # Values for the spec's keys, such as "python", each with the place that states it.
    keys: Mapping[str, tuple[str, str]] = field(default_factory=dict)
    # The apt packages that the instructions name, each with its place.
    apt: Mapping[str, str] = field(default_factory=dict)
    # The modules that the code imports, each with the file and line of one such import.
    imports: Mapping[str, tuple[Path, int]] = field(default_factory=dict)
    needs: Mapping[str, Need] = field(default_factory=dict)
    # The known breaks that the code depends on, each with the name that shows it and its place.
    breaks: Mapping[Break, tuple[str, str]] = field(default_factory=dict)
    # The folders whose setup.py compiles something, each with the modules that it names.
    extensions: Mapping[Path, Sequence[str]] = field(default_factory=dict)
    # The file by which the project itself is installed, if it is a package.
    build_file: Path | None = None
    # The project's date and its last change of code, as YYYY-MM-DD.
    day: str | None = None
    last_day: str | None = None
    # The environment variables that the project sets, each with its value and its place.
    variables: Mapping[str, tuple[str, str]] = field(default_factory=dict)
    # A warning for each declaration that could not be taken up.
    findings: Sequence[Finding] = ()

    def merged_with(self, later: "Evidence") -> "Evidence":
        """Combine the two. Where both have an answer, this one's is kept."""
        pairs = ((it.name, getattr(self, it.name), getattr(later, it.name)) for it in fields(self))
        return Evidence(**{name: _merged(first, second) for name, first, second in pairs})


class Reader(Protocol):
    """Reads one kind of project file. A module with these two names is a reader."""

    @property
    def PACKAGE_LISTS(self) -> Sequence[str]:
        """Glob patterns for the package lists that it reads, with the preferred one first.

        A reader with patterns runs once for each such file, which is `project.package_list`.
        A reader of any other evidence has none, and runs once.
        """

    def read(self, project: Project, earlier: Evidence) -> Evidence:
        """Return what the files say, without running or changing any of them.

        `earlier` holds what the preceding readers found. The main list is always read first.
        """


def _merged(first: Any, second: Any) -> Any:
    if isinstance(first, Mapping):
        return {**first, **{key: value for key, value in second.items() if key not in first}}
    return (*first, *second) if isinstance(first, list | tuple) else first or second
