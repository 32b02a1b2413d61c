"""Chooses CUDA, Python and the framework from a project's requirements and its date."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date, timedelta

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from gpurig.compat.check import check, with_full_cuda
from gpurig.compat.nearest import nearest_stack
from gpurig.compat.stack import Stack
from gpurig.compat.tables import load_table
from gpurig.findings import Faulty, Finding, has_errors
from gpurig.findings.messages import listed
from gpurig.revive.builds import BuildSearch
from gpurig.revive.filters import built_for
from gpurig.revive.frameworks import (
    FRAMEWORK_KEYS,
    release_day,
    supports_python,
    unavailable_build,
    with_framework,
    without_companion_tag,
)
from gpurig.revive.plan import EDIT_THE_SPEC, Change, PackagePlan
from gpurig.toolkits import DEFAULT_TOOLKIT
from gpurig.versions import NONE, numbers

_USUAL_CUDA = "10.2"
# Most packages have wheels for a Python half a year after its release.
_UNTIL_WHEELS = timedelta(days=180)
_LABELS = {"cuda": "CUDA", "python": "Python"} | {key: key for key in FRAMEWORK_KEYS.values()}


@dataclass(frozen=True)
class Choice:
    stack: Stack
    # Why each key has its value. These become the comments in the spec.
    reasons: dict[str, str]
    findings: list[Finding]


def choose_available_stack(plan: PackagePlan, asked: Stack, day: str | None) -> Choice:
    """Choose a stack, falling back on PyPI's build of the framework if its index has no other."""
    choice = choose_stack(plan, asked, day, only_pypi=False)
    if not asked.cuda and (warning := unavailable_build(choice.stack)):
        choice = choose_stack(plan, asked, day, only_pypi=True)
        choice.findings.append(warning)
    return choice


def choose_stack(plan: PackagePlan, asked: Stack, day: str | None, only_pypi: bool) -> Choice:
    """Choose the stack nearest to the project's that runs on the cards, using no network.

    `asked` holds the command's flags, which outrank the project's files. With `only_pypi`, CUDA
    moves to suit PyPI's build of the framework, instead of a build coming from another index.
    """
    cuda, why_cuda = (asked.cuda, "from --cuda") if asked.cuda else _stated(plan, "cuda")
    python, why_python = _stated(plan, "python")
    stack = replace(asked, cuda=cuda, python=python, toolkit=DEFAULT_TOOLKIT)
    stack, framework_reasons = with_framework(stack, plan, day, only_pypi)
    if not stack.cuda:
        votes = Counter(filter(None, map(built_for, plan.requirements))).most_common()
        voted = max(votes, key=lambda it: (it[1], numbers(it[0])))[0] if votes else None
        stack = replace(stack, cuda=voted or _USUAL_CUDA)
        why_cuda = "that of its libraries" if voted else "a guess"
    oldest = load_table("toolkits")["spec_pythons"][0]
    if not stack.python or numbers(stack.python) < numbers(oldest):
        why_python = (
            f"the oldest there is; {python} {why_python}" if python else "usual at the time"
        )
        stack = replace(stack, python=oldest if python else _usual_python(plan, stack, day))
    elif unmet := [it for it in plan.bounds_on("python") if not it.allows(stack.python)]:
        stack, why_python = replace(stack, python=_usual_python(plan, stack, day)), unmet[0].reason
    reasons = {"cuda": why_cuda, "python": why_python} | framework_reasons
    stack = with_full_cuda(stack)
    named = [it for it in stack.selections if it.version]
    if len(named) != 1:
        return _nearest_compatible(stack, reasons, asked)
    return _nearest_build(BuildSearch(named[0], plan, asked, day, only_pypi), reasons)


def _stated(plan: PackagePlan, key: str) -> tuple[str | None, str]:
    """Return the value that the project states for a key, and the reason to give for it."""
    value, place = plan.keys.get(key, (None, ""))
    return value, place and f"from {place}"


def _usual_python(plan: PackagePlan, stack: Stack, day: str | None) -> str:
    """Return the newest allowed Python for which most packages had wheels at the project's date."""
    released: dict[str, str] = load_table("dates")["python"]
    allowed = SpecifierSet()
    with suppress(InvalidSpecifier):
        allowed = SpecifierSet(plan.keys.get("python range", ("", ""))[0])
    day = day or release_day(stack)
    released_by = (date.fromisoformat(day or "2020-12-31") - _UNTIL_WHEELS).isoformat()
    fitting = [it for it in released if supports_python(stack, it)] or list(released)
    for bound in sorted(plan.bounds_on("python"), key=lambda it: not it.is_proven):
        fitting = [it for it in fitting if bound.allows(it)] or fitting
    fitting = [it for it in fitting if allowed.contains(f"{it}.20")] or fitting
    return next((it for it in reversed(fitting) if released[it] <= released_by), fitting[0])


def _nearest_build(search: BuildSearch, reasons: dict[str, str]) -> Choice:
    """Move the framework as little as the cards and the names in use allow. It is never dropped."""
    stack, unmet = search.chosen.stack, search.unmet
    found = check(stack)
    if not has_errors(found) and not unmet:
        return Choice(stack, reasons, [])
    if (new := search.nearest()) is None:
        raise Faulty(*found) if search.asked.cuda and has_errors(found) else search.refusal()
    return _moved(stack, new, reasons, f"{unmet[0].reason}." if unmet else _first_error(found))


def _nearest_compatible(stack: Stack, reasons: dict[str, str], asked: Stack) -> Choice:
    """Move a stack with no framework, or with several, unless that drops one or defies a flag."""
    found = check(stack)
    if not has_errors(found):
        return Choice(stack, reasons, [])
    new = nearest_stack(stack)
    is_rewritten = any(
        not new.version(it.key)
        or (it.catalog.majors_differ and str(new.version(it.key))[0] != it.text[0])
        for it in stack.selections
        if it.text
    )
    defies_flags = (new.gpus, new.driver) != (stack.gpus, stack.driver) or (
        asked.cuda and new.cuda != stack.cuda
    )
    if is_rewritten or defies_flags:
        raise Faulty(*found)
    return _moved(stack, new, reasons, _first_error(found))


def _first_error(found: list[Finding]) -> str:
    return next(it for it in found if it.severity == "error").problem.split(" You would see")[0]


def _moved(stack: Stack, new: Stack, reasons: dict[str, str], cause: str) -> Choice:
    changes, moves = [], set()
    for part, name in _LABELS.items():
        old, now = getattr(stack, part), getattr(new, part)
        if old != now and part in ("cuda", "python") and not reasons[part].startswith("from "):
            reasons[part] = "to suit the framework and the cards"
        elif old != now:
            source = f" ({reasons[part]})" if reasons.get(part) else ""
            reasons[part] = f"the nearest to {old} that fits{source}"
            changes.append(f"{name} {old} becomes {now or NONE}")
            moves.add((name, now or NONE))
    findings: list[Finding] = []
    if changes:
        problem = f"{listed(changes)}. {cause}"
        findings.append(
            Change("line-changed", "warning", problem, EDIT_THE_SPEC, moves=frozenset(moves))
        )
    return Choice(without_companion_tag(new), reasons, findings)
