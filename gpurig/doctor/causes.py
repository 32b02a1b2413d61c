"""What each cause is, and the outcome of a diagnosis."""

import tomllib
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from gpurig.findings import Finding, Severity


@dataclass(frozen=True)
class Diagnosis:
    findings: list[Finding]  # The likeliest root cause first.
    found: dict[str, str]  # The versions and paths that were seen.


@dataclass(frozen=True)
class Cause:
    problem: str
    remedy: str
    # How to tell it from the other causes of the same message.
    tell: str = ""


@cache
def data(name: str) -> dict[str, Any]:
    with (Path(__file__).parent / "data" / f"{name}.toml").open("rb") as file:
        return tomllib.load(file)


@cache
def causes() -> dict[str, Cause]:
    """A cause comes before those that it leads to."""
    return {code: Cause(**row) for code, row in data("causes").items()}


def cause_finding(
    code: str, problem: str, remedy: str | None = None, severity: Severity = "error"
) -> Finding:
    """Return a finding for a known cause, with the cause's general remedy unless one is given."""
    return Finding(code, severity, problem, remedy or causes()[code].remedy)
