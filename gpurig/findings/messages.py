"""The kinds of finding that every rule gives."""

from collections.abc import Sequence

from gpurig.findings import Finding

UNKNOWN = "unknown"


def mismatch(code: str, problem: str, symptom: str) -> Finding:
    return Finding(code, "error", f'{problem} You would see: "{symptom}".', "")


def unknown(what: str, remedy: str = "Try it, and give any error to `gpurig doctor`.") -> Finding:
    return Finding(UNKNOWN, "warning", f"The tables do not know {what}.", remedy)


def listed(items: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def python_range(pythons: Sequence[str]) -> str:
    if pythons[-1].endswith("+"):
        return f"{pythons[-1][:-1]} and later"
    threes = [python for python in pythons if python != "2.7"]
    return ("2.7 and " if "2.7" in pythons else "") + f"{threes[0]} to {threes[-1]}"
