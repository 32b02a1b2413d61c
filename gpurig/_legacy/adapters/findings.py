"""Old interfaces of doctor's tables and of the probe's child processes."""

from typing import Any, NamedTuple

from gpurig.doctor.causes import causes
from gpurig.doctor.logs.messages import load_table
from gpurig.probe.children import run_in_child
from gpurig.probe.judge import failure_finding


def data(name: str) -> dict[str, Any]:
    """Return one of doctor's tables. The table of causes is built from the registry of codes."""
    if name != "causes":
        return load_table(name)
    return {
        code: {key: text for key, text in vars(cause).items() if text}
        for code, cause in causes().items()
    }


class ChildResult(NamedTuple):
    said: list[dict[str, Any]]
    stopped: str | None


def run_child(module: str, arguments: list[str], seconds: float, **variables: str) -> ChildResult:
    return ChildResult(*run_in_child(module, arguments, seconds, **variables))


def failure(where: str, said: dict[str, Any], stopped: str | None) -> dict[str, str] | None:
    return failure_finding(where, said, stopped)
