"""Turns a failed build or trial into changes for the next draft."""

import ast
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from gpurig.compat.breaks import PYTHON
from gpurig.compat.tables import known_modules
from gpurig.findings import Finding
from gpurig.frameworks import PACKAGES
from gpurig.lock.build_failures import BuildFailure
from gpurig.lock.uv_messages import parse_conflict
from gpurig.revive.evidence import Evidence, Project
from gpurig.revive.needs import provides
from gpurig.revive.plan import Bound, PackagePlan
from gpurig.revive.trial import Outcome
from gpurig.spec.requirement_lines import Line, parse_line
from gpurig.versions import numbers, series

Action = Literal["add", "bound", "unpin", "drop", "apt", "conda", "as_of", "leave out"]
_SYNTAX_VERSIONS = range(7, 12)


@dataclass(frozen=True)
class Repair:
    """One change. Two are equal if they do the same, so that none is tried twice."""

    action: Action
    # A requirement, a package's name, a day, or for "leave out" a folder of the project.
    value: str
    reason: str = field(compare=False)

    def __str__(self) -> str:
        verbs = {"bound": "held", "apt": "added", "conda": "added", "add": "added"}
        verbs |= {"unpin": "unpinned", "drop": "dropped", "as_of": "moved as_of to"}
        return f"{verbs.get(self.action, 'did not build')} {self.value}: {self.reason}"


def apply_repairs(plan: PackagePlan, repairs: Sequence[Repair]) -> None:
    """The draft itself applies those that move the date or leave a folder out."""
    for repair in repairs:
        action, value, reason = repair.action, repair.value, repair.reason
        if action in ("apt", "conda"):
            (plan.apt if action == "apt" else plan.conda)[value] = reason
        elif action == "bound":
            line = parse_line(value, [])
            plan.bounds.append(Bound(str(line.name), line.specifier, reason, is_proven=True))
        elif action == "add":
            line = parse_line(value, [])
            plan.without.pop(str(line.name), None)
            plan.add(line, reason)
        elif action in ("unpin", "drop"):
            for line in plan.named(value)[:1]:
                (plan.change if action == "unpin" else plan.drop)(line, reason)


def repairs_in(finding: Finding, reason: str) -> Iterator[Repair]:
    """Yield the repairs that a finding's `fix` asks for."""
    for key, value in (finding.fix or {}).items():
        if key in PACKAGES or key == PYTHON:
            operator = ">=" if finding.code.endswith("too-old") else "<="
            yield Repair("bound", f"{key}{operator}{value}", reason)
        elif key in ("apt", "conda"):
            yield from (Repair("apt" if key == "apt" else "conda", it, reason) for it in value)
        elif key == "pip":
            lines = (parse_line(it, []) for it in value)
            yield from (
                Repair("bound" if it.specifier else "add", it.request, reason) for it in lines
            )


@dataclass(frozen=True)
class Repairer:
    """Proposes repairs to the draft whose plan and versions it has."""

    project: Project
    evidence: Evidence
    plan: PackagePlan
    python: str
    # The version of each installed package.
    versions: Mapping[str, str]

    def for_build(self, findings: Sequence[Finding]) -> Iterator[list[Repair]]:
        """Yield for each error its repairs, of which the first that is untried should be taken."""
        for finding in (it for it in findings if it.severity == "error"):
            if isinstance(finding, BuildFailure):
                yield list(self._for_source(finding))
            elif finding.code in (
                "unsolvable",
                *(f"{it}-replaced" for it in ("framework", *PACKAGES)),
            ):
                yield list(self._for_conflict(finding))

    def _for_source(self, failure: BuildFailure) -> Iterator[Repair]:
        name, origin, reason = failure.source.name, failure.source.origin, "it failed to build"
        if origin and origin.startswith("./"):
            yield from repairs_in(failure, f"{origin} failed to build without it")
            yield Repair("leave out", origin.removeprefix("./") or ".", reason)
            return
        lines = self.plan.named(name)
        if any(it.specifier for it in lines):
            yield Repair("unpin", name, "that release failed to build")
        if lines and not self._is_required(lines[0]):
            yield Repair("drop", name, f"{reason}, and no module needs it to load")
        yield from repairs_in(failure, reason=f"{name} failed to build without it")
        if re.fullmatch(r"[0-9.]+", version := failure.source.version):
            yield Repair("bound", f"{name}!={version}", "that release failed to build")

    def _is_required(self, line: Line) -> bool:
        needs = self.evidence.needs.items()
        return any(it.strength == "required" and provides(line, name) for name, it in needs)

    def _for_conflict(self, finding: Finding) -> Iterator[Repair]:
        """The lock can find a conflict that the draft did not, in the needs of an sdist."""
        conflict = parse_conflict(finding.problem)
        lines = [it for name in sorted(conflict.requested) for it in self.plan.named(name)]
        lines.sort(key=lambda it: it.name not in conflict.dependencies)
        reason = conflict.first_cause[:150] or "it conflicts with another package"
        yield from (Repair("unpin", str(it.name), reason) for it in lines if it.specifier)
        yield from (
            Repair("drop", str(it.name), reason) for it in lines if not self._is_required(it)
        )

    def for_failure(self, failure: Outcome, earlier_day: str | None) -> Iterator[Repair]:
        """Yield the repairs for a file that did not load, the surest first.

        `earlier_day` is that of the newest pin, if as_of is later.
        """
        reason = f"{failure.subject} failed with {failure.error[:90]}"
        for cause in (it for it in failure.causes if it.severity == "error"):
            yield from repairs_in(cause, reason)
        if failure.missing and "No module named" in failure.error:
            yield from self._for_module(failure.missing, reason)
        if python := self._python_for(failure):
            yield Repair("bound", f"{PYTHON}>={python}", reason)
        if failure.missing and "." not in failure.missing and "No module named" in failure.error:
            return
        if earlier_day and "site-packages" in failure.output + failure.error:
            yield Repair("as_of", earlier_day, f"the day of the newest pin, as {reason}")
        yield from self._one_release_back(failure, reason)

    def _for_module(self, module: str, reason: str) -> Iterator[Repair]:
        """A module that the table lacks is installed only if a file of the project names it."""
        top = module.partition(".")[0]
        stated = (
            it for each in self.evidence.statements for it in each.packages.requirements.lines
        )
        for line in (*self.plan.lines, *stated):
            if (
                line.name
                and not line.is_direct
                and provides(line, top)
                and line.name not in self.versions
            ):
                yield Repair("add", line.name, reason)
        if module in PACKAGES:
            yield Repair("add", PACKAGES[module].distribution, reason)

    def _python_for(self, failure: Outcome) -> str | None:
        """Return the first Python whose syntax the file has, if it is later than the image's."""
        files = re.findall(r'File "([^"]+\.py)"', failure.output)
        if "SyntaxError" not in failure.error or not files or files[-1] not in self.project.files:
            return None
        if "future feature annotations" in failure.error:
            return "3.7"
        source = (self.project.folder / files[-1]).read_bytes()
        later = (it for it in _SYNTAX_VERSIONS if it > numbers(self.python)[1])
        return next((f"3.{it}" for it in later if _parses(source, it)), None)

    def _one_release_back(self, failure: Outcome, reason: str) -> Iterator[Repair]:
        """A package that lacks a name, and that no table knows, has usually removed it."""
        lacking = re.search(r"(?:module|from|No module named) '([\w]+)[\w.]*'", failure.error)
        top = lacking[1] if lacking else (failure.missing or "").partition(".")[0]
        name = known_modules().get(top, top.lower().replace("_", "-"))
        is_pinned = any(it.exact_version for it in self.plan.named(name))
        version = re.match(r"[0-9]+(\.[0-9]+)?", self.versions.get(name, ""))
        if version and name not in PACKAGES and not is_pinned:
            yield Repair("bound", f"{name}<{series(version[0])}", reason)


def _parses(source: bytes, minor: int) -> bool:
    try:
        with warnings.catch_warnings(action="ignore"):
            ast.parse(source, feature_version=(3, minor))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return False
    return True
