"""What gpurig has to say about a problem, as data, and the errors that carry it."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from typing import Literal, Self, get_args

Severity = Literal["error", "warning", "note"]


@dataclass(frozen=True)
class Finding:
    code: str
    severity: Severity
    problem: str
    remedy: str
    file: str | None = None
    line: int | None = None
    # The remedy as data: new values for `check`'s flags.
    fix: Mapping[str, str | list[str]] | None = None

    @property
    def located_problem(self) -> str:
        if self.file is None:
            return self.problem
        place = self.file if self.line is None else f"{self.file}:{self.line}"
        return f"{place}: {self.problem}"

    def as_json(self) -> dict[str, object]:
        fields = asdict(self) | {"problem": self.located_problem}
        return {key: value for key, value in fields.items() if value is not None}


def by_severity(findings: Iterable[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda finding: get_args(Severity).index(finding.severity))


def has_errors(findings: Iterable[Finding]) -> bool:
    return any(finding.severity == "error" for finding in findings)


class GpurigError(Exception):
    """A failure to report to the user without a traceback."""

    exit_status: int

    def __init__(self, *findings: Finding) -> None:
        super().__init__("\n".join(finding.located_problem for finding in findings))
        self.findings = findings

    @classmethod
    def of(cls, code: str, problem: str, remedy: str) -> Self:
        return cls(Finding(code, "error", problem, remedy))


class Faulty(GpurigError):
    """The thing examined does not work."""

    exit_status = 1


class BadInput(GpurigError):
    """A file or flag cannot be used as it is."""

    exit_status = 2


class ToolFailed(GpurigError):
    """A tool, the machine or the network failed."""

    exit_status = 3
