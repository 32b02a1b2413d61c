"""Collects a spec's errors, so that they are reported together."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import NoReturn

from gpurig.credentials import redact
from gpurig.findings import BadInput, Finding

MOST_REPORTED = 100
_LONGEST_QUOTE = 60


class Problems:
    """The errors that have been found so far in one file."""

    def __init__(self, file: str) -> None:
        self.file = file
        self.findings: list[Finding] = []

    def add(self, code: str, line: int | None, problem: str, remedy: str) -> None:
        """Record an error and carry on, unless there are too many."""
        self.findings.append(Finding(code, "error", problem, remedy, self.file, line))
        if len(self.findings) == MOST_REPORTED:
            self.stop("spec-limit", line, "Too many errors to go on.", "Is this file a spec?")

    def stop(self, code: str, line: int | None, problem: str, remedy: str) -> NoReturn:
        """Report an error after which the rest of the file cannot be read."""
        self.findings.append(Finding(code, "error", problem, remedy, self.file, line))
        raise self.error()

    def error(self) -> BadInput:
        """Return the exception that reports every error, in the order of the lines."""
        return BadInput(*sorted(self.findings, key=lambda finding: finding.line or 0))


def quoted(text: str) -> str:
    """Return user input as a message shows it: shortened, in quotes and without credentials."""
    text = redact(text)
    return repr(text if len(text) <= _LONGEST_QUOTE else text[:_LONGEST_QUOTE] + "...")


def closest(typed: str, choices: Iterable[str]) -> str | None:
    """Return the choice that the user most likely meant, if any is similar enough."""
    matches = get_close_matches(typed[:_LONGEST_QUOTE].lower(), list(choices), n=1)
    return matches[0] if matches else None
