"""Reads a log, and reports what caused its errors."""

import io
import re
import sys
from collections.abc import Sequence
from dataclasses import replace
from typing import BinaryIO

from gpurig.doctor.causes import Diagnosis
from gpurig.doctor.logs.messages import LogMatches
from gpurig.doctor.logs.ranking import ranked
from gpurig.doctor.logs.text import pieces
from gpurig.findings import BadInput, Finding
from gpurig.paths import user_path

_UNRECOGNISED = Finding(
    "unknown",
    "note",
    "The log holds no message that gpurig knows.",
    "Give the whole output, or run `gpurig doctor` on the machine itself.",
)
_UNEXPLAINED = Finding(
    "unknown",
    "warning",
    "The log has an error that gpurig does not recognise, so the environment is not cleared.",
    "It may be a bug in the program. To examine the environment, run `gpurig doctor` in it.",
)
_FITS = Finding(
    "unknown",
    "note",
    "The log holds no error, and those of its versions that gpurig knows fit together.",
    "If a program fails there, give its output too.",
)


def diagnose_file(name: str) -> Diagnosis:
    """Diagnose the log in a file, or on standard input if `name` is "-".

    A log in which nothing is recognised gives the note `unknown`, so that it is not taken for a log
    without a fault. Raises BadInput if the log is unreadable, empty or not text.
    """
    try:
        if name == "-":
            matches = _search(sys.stdin.buffer, "Standard input")
        else:
            with user_path(name).open("rb") as file:
                matches = _search(file, name)
    except (OSError, ValueError) as error:
        problem = f"Cannot read {name[:100]!r}: {getattr(error, 'strerror', None) or error}."
        remedy = "Give --log a file. To paste a message, give `--log -` and end with Ctrl-D."
        raise BadInput.of("bad-log", problem, remedy) from None
    if matches.is_empty:
        remedy = "Errors go to standard error: `COMMAND 2>&1 | gpurig doctor --log -`."
        raise BadInput.of("bad-log", "The log is empty.", remedy)
    findings = ranked(matches)
    explains = (it for it in findings if it.severity != "note" or it.code == "own-code")
    if "_has_crashed" in matches.all_facts and not any(explains):
        return Diagnosis([_UNEXPLAINED, *findings], matches.facts, is_understood=False)
    is_understood = bool(findings) or "_is_report" in matches.all_facts
    return Diagnosis(
        findings or [_FITS if is_understood else _UNRECOGNISED], matches.facts, is_understood
    )


def diagnose_text(text: str) -> list[Finding]:
    """Return the causes of the errors in a text, the likeliest first, or none if none is known."""
    return ranked(_search(io.BytesIO(b" " + text.encode(errors="replace")), "The text"))


def diagnose_failure(findings: Sequence[Finding]) -> list[Finding]:
    """Return the causes of the tool output that a failed command's errors quote.

    Errors that have a `fix` are passed over. They come from `check`, and quote a message that the
    user would see, which no tool has printed.
    """
    errors = [it for it in findings if it.severity == "error" and it.fix is None]
    return explained("It said", "\n".join(finding.problem for finding in errors))


def explained(source: str, output: str) -> list[Finding]:
    """Return the causes in a tool's output that count as errors.

    Each quotes its message under the name `source`, in place of a line number.
    """
    return [
        replace(it, problem=re.sub(r"\nLine [0-9]+:", f"\n{source}:", it.problem))
        for it in diagnose_text(output)
        if it.severity == "error"
    ]


def _search(stream: BinaryIO, name: str) -> LogMatches:
    matches = LogMatches()
    for piece in pieces(stream, name):
        matches.read(piece)
    return matches
