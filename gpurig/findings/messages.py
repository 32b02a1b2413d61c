"""Findings and phrases that many compatibility rules share."""

from collections.abc import Sequence

from gpurig.findings import Finding

UNKNOWN = "unknown"


def mismatch(code: str, problem: str, symptom: str) -> Finding:
    """Return an error for parts that do not fit, quoting the message that the user would see.

    Its remedy is empty, because the remedy is chosen later for the stack as a whole.
    """
    return Finding(code, "error", f'{problem} You would see: "{symptom}".', "")


def unknown(what: str, remedy: str = "Try it, and give any error to `gpurig doctor`.") -> Finding:
    """Return the warning that the tables cannot judge `what`."""
    return Finding(UNKNOWN, "warning", f"The tables do not know {what}.", remedy)


def listed(items: Sequence[str]) -> str:
    """Join items as a sentence does: "a, b and c"."""
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def some(names: Sequence[str], most: int = 10) -> str:
    """Join the first few names, and count the rest."""
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if names[most:] else "")


def python_range(pythons: Sequence[str]) -> str:
    """Describe ascending Python versions in words, as in "2.7 and 3.5 to 3.8".

    A last version that ends in "+" stands for itself and every later one.
    """
    if pythons[-1].endswith("+"):
        return f"{pythons[-1][:-1]} and later"
    threes = [python for python in pythons if python != "2.7"]
    return ("2.7 and " if "2.7" in pythons else "") + f"{threes[0]} to {threes[-1]}"
