"""Whether a spec's `as_of` suits its Python."""

from collections.abc import Iterator

from gpurig.compat.dates import python_released
from gpurig.compat.stack import Stack
from gpurig.findings import Finding


def findings(stack: Stack) -> Iterator[Finding]:
    released = python_released(stack.python) if stack.python else None
    if stack.as_of and released and stack.as_of < released:
        yield Finding(
            "as-of-before-python",
            "warning",
            f"Python {stack.python} came out on {released}, so on {stack.as_of} no package had a "
            "wheel for it. Compiled ones will be built from source, and some will fail.",
            "Use an older Python, or a later day.",
        )
