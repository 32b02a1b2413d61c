"""Says what a trial showed: the lines of the last screen, and the findings."""

from collections.abc import Iterator, Sequence

from gpurig.findings import Finding, Severity
from gpurig.findings.messages import listed
from gpurig.revive.plan import Change
from gpurig.revive.trial import Outcome, Trial

_MOST_NAMED = 4
_LINES_OF_OUTPUT = 8


def trial_findings(trial: Trial) -> Iterator[Finding]:
    """Yield the obstacle as the one error, and a finding for each other kind of failure."""
    obstacle = trial.obstacle
    if obstacle:
        excerpt = "\n".join(obstacle.output.strip().splitlines()[-_LINES_OF_OUTPUT:])
        if obstacle is trial.command:
            problem = f"`{obstacle.subject}` failed:\n{excerpt or obstacle.error}"
            yield Finding("project-test-failed", "error", problem, _remedy(obstacle))
        else:
            problem = f"{obstacle.subject} does not load:\n{excerpt}"
            yield Finding("import-failed", "error", problem, _remedy(obstacle))
    elif trial.command and trial.command.status != "loads":
        yield _apart([trial.command], "warning")
    for same in _grouped(trial.having("fails")):
        if obstacle not in same:
            problem = f"{_names(same)} cannot load: {same[0].error}"
            yield Finding("import-failed", "warning", problem, _remedy(same[0]))
    yield from (_apart(same, "note") for same in _grouped(trial.having("apart")))


def _apart(same: Sequence[Outcome], severity: Severity) -> Finding:
    first = same[0]
    why = f"for want of {first.wants}" if first.wants else "at an error in the project's own code"
    problem = f"{_names(same)} stopped {why}: {first.error}"
    return Finding("not-the-environment", severity, problem, "The spec need not change for that.")


def _remedy(failure: Outcome) -> str:
    if failure.status == "apart":
        why = f"It wants {failure.wants}" if failure.wants else "The error is the project's own"
        return f"{why}, so no spec can mend it. Give --run a command that needs no data."
    if failure.causes:
        return f"{failure.causes[0].problem.splitlines()[0]} {failure.causes[0].remedy}"
    if "SyntaxError" in failure.error:
        return "It may be for Python 2, which gpurig does not install. `2to3` converts such code."
    if failure.missing and "No module named" in failure.error:
        return "gpurig does not guess a package from a module's name. Add the right one under pip."
    return "Change that package's version under pip, or as_of, and revive again."


def _grouped(outcomes: Sequence[Outcome]) -> list[list[Outcome]]:
    groups: dict[str, list[Outcome]] = {}
    for outcome in outcomes:
        groups.setdefault(outcome.wants or outcome.error, []).append(outcome)
    return list(groups.values())


def _names(outcomes: Sequence[Outcome]) -> str:
    names = [it.subject for it in outcomes]
    more = len(names) - _MOST_NAMED + 1
    return listed(names if more < 2 else [*names[: _MOST_NAMED - 1], f"{more} more files"])


def what_changed(drafted: Sequence[Finding]) -> list[str]:
    """A framework's move is said once, although each line that names it has a finding too."""
    said: set[tuple[str, str]] = set()
    kept = []
    for finding in (it for it in drafted if it.severity == "warning"):
        moves = finding.moves if isinstance(finding, Change) else frozenset()
        if not moves <= said or finding.code == "line-dropped":
            kept.append(finding.problem.split(". ")[0].rstrip("."))
        said |= moves
    return kept


def what_works(trial: Trial) -> str:
    counts = [f"{len(trial.having('loads'))} of {len(trial.files)} Python files load"]
    if apart := len(trial.having("apart")):
        counts.append(f"{apart} stop for reasons other than the environment")
    if trial.untried:
        counts.append(f"{trial.untried} more were not tried")
    if trial.command and trial.command.status == "loads":
        counts.append(f"`{trial.command.subject}` succeeds")
    return f"{listed(counts)}."
