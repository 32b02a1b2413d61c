"""Findings as the modules return them, which is as the fields of gpurig's `Finding`."""

from __future__ import annotations

from collections.abc import Sequence

_MOST_NAMED = 20


class StepFailed(Exception):
    """A failure to report as a finding. Its arguments are the code, problem and remedy."""


def finding(code: str, severity: str, problem: str, remedy: str) -> dict[str, str]:
    return {"code": code, "severity": severity, "problem": problem, "remedy": remedy}


def listed(items: Sequence[str]) -> str:
    rest = len(items) - _MOST_NAMED
    return "; ".join(items[:_MOST_NAMED]) + (f"; and {rest:,} more" if rest > 0 else "")


def drift_findings(drift: Sequence[str]) -> list[dict[str, str]]:
    """Returns the warning that --check gives for lines such as "PATH was changed"."""
    problem = f"It differs from what was installed: {listed(drift)}."
    remedy = "Run this without --check to repair it. With --json, `drift` lists every file."
    return [finding("drift", "warning", problem, remedy)] if drift else []
