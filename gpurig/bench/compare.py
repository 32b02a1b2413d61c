"""Finds the cases that are slower than in an earlier run. Does no I/O."""

import math
import statistics
from collections.abc import Iterator

from gpurig.bench.cases import MILLISECONDS, CaseResult, Run
from gpurig.findings import Finding

# Two runs of one case differ by more than the repeats within either suggest.
LEAST_SLOWDOWN = 0.10
# Three standard deviations. For normal noise, one is 1.4826 median absolute deviations.
_SPREADS = 3 * 1.4826


def slowdown(old: CaseResult, new: CaseResult) -> float:
    """Return how much longer the same work takes: 0.5 means 50% longer."""
    ratio = statistics.median(new.samples) / statistics.median(old.samples)
    return (ratio if new.unit == MILLISECONDS else 1 / ratio) - 1


def noise(old: CaseResult, new: CaseResult) -> float:
    """Return the greatest slowdown that chance could explain."""
    return max(LEAST_SLOWDOWN, _SPREADS * math.hypot(old.spread or 0, new.spread or 0))


def pairs(earlier: Run, run: Run) -> Iterator[tuple[CaseResult, CaseResult]]:
    """Yield the old and the new result of each case that succeeded in the earlier run."""
    before = {it.case.label: it for it in earlier.outcomes if it.status == "ok"}
    return ((before[it.case.label], it) for it in run.outcomes if it.case.label in before)


def comparison(earlier: Run, run: Run) -> Iterator[Finding]:
    """Yield an error for each case that has become slower or no longer runs."""
    common = list(pairs(earlier, run))
    if not common:
        problem = f"The run of {earlier.started} has a result for none of these cases."
        yield Finding("nothing-compared", "error", problem, "Use the same config and device.")
    elif earlier.machine != run.machine:
        problem = f"The earlier run was on {earlier.machine}, and this one is on {run.machine}."
        yield Finding("other-hardware", "warning", problem, "Expect other figures.")
    changed = "has" if earlier.lock_sha256 != run.lock_sha256 else "has not"
    remedy = f"The lock {changed} changed. Run it again on an idle machine to be sure."
    for old, new in common:
        if new.status != "ok":
            yield Finding("slower", "error", f"{new.case.label} ran before, and not now.", remedy)
        elif slowdown(old, new) > noise(old, new):
            problem = (
                f"{new.case.label} is {slowdown(old, new):.0%} slower, where the noise is "
                f"{noise(old, new):.0%}: {new.median:.4g} {new.unit}, from {old.median:.4g}."
            )
            yield Finding("slower", "error", problem, remedy)
