"""Prints a command's result or failure, as text or JSON, and sets the exit status."""

import json
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from gpurig.findings import (
    Faulty,
    Finding,
    GpurigError,
    ToolFailed,
    by_severity,
    has_errors,
    os_error_finding,
)

if TYPE_CHECKING:
    from gpurig.lock.changes import Change
    from gpurig.verify.report import Report

_INTERRUPTED = 130


@dataclass
class Result:
    """What a command has to print."""

    findings: list[Finding] = field(default_factory=list)
    lines: list[str] = field(default_factory=list)  # Printed without --json.
    fields: dict[str, object] = field(default_factory=dict)  # Printed with --json.
    # The causes behind the findings, the likeliest first.
    diagnosis: list[Finding] = field(default_factory=list)
    # The exit status if a finding is an error.
    failure_status: int = Faulty.exit_status

    def add_report(self, report: "Report") -> None:
        counts = {name: report.count(name) for name in ("passed", "failed", "skipped")}
        self.findings += report.findings
        self.diagnosis += report.diagnosis
        self.fields |= {**counts, "gpu": report.gpu, "probe": report.gpu_run.probe}
        if report.gpu_run.probe:
            from gpurig.probe.summary import summary_lines

            self.lines += summary_lines(report.gpu_run.probe)
        self.lines.append("Checks: " + ", ".join(f"{n} {name}" for name, n in counts.items()) + ".")
        not_run = report.gpu == "not-run"
        self.lines.append("GPU checks did not run." if not_run else f"GPU checks {report.gpu}.")

    def add_changes(self, changes: Sequence["Change"]) -> None:
        self.fields["changes"] = [vars(change) for change in changes]


@contextmanager
def reported(as_json: bool, diagnosed: bool = False) -> Iterator[Result]:
    """Run a command's body, print what it put into the result, and exit if it failed.

    With `diagnosed`, the text of a failure is searched for root causes, as by `doctor --log`.
    """
    result, status = Result(), 0
    # Turn these signals into exceptions, so that containers and scratch folders are removed.
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, signal.default_int_handler)
    try:
        yield result
    except GpurigError as error:
        result, status = Result([*error.findings]), error.exit_status
    except OSError as error:
        result, status = Result([os_error_finding(error)]), ToolFailed.exit_status
    except KeyboardInterrupt:
        stopped = Finding("interrupted", "error", "Interrupted.", "Run it again: downloads resume.")
        result, status = Result([stopped]), _INTERRUPTED
    if not status and has_errors(result.findings):
        status = result.failure_status
    if diagnosed and status in (Faulty.exit_status, ToolFailed.exit_status):
        from gpurig.doctor.logs.diagnose import diagnose_failure

        result.diagnosis = result.diagnosis or diagnose_failure(result.findings)
    show(result, as_json, ok=not status)
    if status:
        sys.exit(status)


def show(result: Result, as_json: bool, ok: bool) -> None:
    """Print a result. As text, its findings go to standard error and its lines to the output."""
    if as_json:
        listed = [it.as_json() for it in by_severity(result.diagnosis + result.findings)]
        print(json.dumps({"ok": ok, "findings": listed, **result.fields}, indent=2))
        return
    _print_findings(by_severity(result.findings))
    for line in result.lines:
        print(line, flush=True)
    if result.diagnosis:
        print("Diagnosis:", file=sys.stderr)
        _print_findings(result.diagnosis)


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    """Return the rows of a table as lines, with each column padded to one width."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def _print_findings(findings: Sequence[Finding]) -> None:
    for finding in findings:
        text = f"{finding.severity}: {finding.located_problem}\n{finding.remedy} [{finding.code}]"
        print(text.replace("\n", "\n  "), file=sys.stderr)
