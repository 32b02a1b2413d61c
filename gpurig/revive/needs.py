"""Completes a plan with what the project's other files state, and with what its code imports."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from packaging.utils import canonicalize_name

from gpurig.compat.breaks import PYTHON
from gpurig.compat.tables import known_modules, load_table
from gpurig.findings import BadInput, Finding
from gpurig.frameworks import CATALOGS, PACKAGES
from gpurig.frameworks.base import Framework
from gpurig.revive.evidence import Evidence, Project, Standing
from gpurig.revive.frameworks import distribution_called
from gpurig.revive.plan import Bound, PackagePlan
from gpurig.revive.readers.imports import OwnModules
from gpurig.revive.readers.python_source import ANY_FRAMEWORK
from gpurig.revive.translation import plan_packages
from gpurig.spec.framework_lines import FrameworkLines
from gpurig.spec.requirement_lines import Line

_ALWAYS_INSTALLED = ("pip", "setuptools", "wheel")
_Stated = Sequence[tuple[Line, Standing]]


def complete_plan(plan: PackagePlan, project: Project, evidence: Evidence) -> None:
    """No package is added for its name alone: a project's file or the table must vouch for it."""
    stated = list(_stated_lines(plan, evidence))
    plan.keys = {**evidence.keys, **plan.keys}
    _add_frameworks(plan, project, evidence, stated)
    others = [it for it in stated if not _is_a_framework(it[0])]
    _add_stated(plan, project, evidence, others)
    _add_imported(plan, project, evidence, [line for line, _ in others])
    _add_bounds(plan, evidence)


def _stated_lines(plan: PackagePlan, evidence: Evidence) -> Iterator[tuple[Line, Standing]]:
    """Yield every statement's lines in pip's terms. Its keys and programs go into the plan."""
    has_list = evidence.packages is not None and not evidence.packages.is_empty
    for statement in evidence.statements:
        standing = statement.standing
        standing = "mentioned" if standing == "instructed" and has_list else standing
        try:
            translated, _ = plan_packages(statement.packages)
        except BadInput:
            continue
        if statement.standing != "mentioned":
            plan.keys = {**translated.keys, **plan.keys}
        if standing != "mentioned":
            plan.conda = {**translated.conda, **plan.conda}
        yield from ((it, standing) for it in translated.requirements if not it.is_constraint)


def _is_a_framework(line: Line) -> bool:
    return distribution_called(line.name or "") is not None


def _add_frameworks(
    plan: PackagePlan, project: Project, evidence: Evidence, stated: _Stated
) -> None:
    needs = {it: evidence.needs[it.name] for it in CATALOGS if it.name in evidence.needs}
    needs = {it: need for it, need in needs.items() if need.strength != "optional"}
    main = max(needs, key=lambda it: needs[it].files, default=None)
    plan.framework = main.name if main else None
    for framework in CATALOGS:
        # A second framework serves only a corner of the project, unless a module needs it to load.
        is_needed = framework is main or (
            framework in needs
            and needs[framework].strength == "required"
            and not framework.package.only_by_key
        )
        for package in framework.packages:
            lines = [it for it in stated if package.is_named_by(it[0].name or "")]
            need = evidence.needs.get(package.key)
            is_imported = need and (is_needed or (main is None and need.strength != "optional"))
            is_stated = any(it != "mentioned" for _, it in lines) and main in (None, framework)
            is_listed = any(package.is_named_by(it.name or "") for it in plan.requirements)
            if is_imported and need and not is_listed:
                plan.add(Line(name=package.distribution), f"imported at {need.place}")
            if is_imported or is_stated or is_listed:
                _narrow(plan, project, framework, [line for line, _ in lines])


def _narrow(
    plan: PackagePlan, project: Project, framework: Framework, stated: Sequence[Line]
) -> None:
    """Take the first stated version that the list allows, and an exact one before any other."""
    listed = FrameworkLines.among(framework, plan.requirements).lines
    for line in sorted(stated, key=lambda it: not it.specifier.startswith("==")):
        package = next(it for it in framework.packages if it.is_named_by(line.name or ""))
        same = [it for it in listed if package.is_named_by(it.name or "")]
        if line.is_direct or any(it.is_direct or it.exact_version for it in same):
            continue
        # Where nothing but this line has a version, it holds even if the tables lack the release.
        agrees = FrameworkLines.among(framework, [*listed, line]).releases(None)
        if (line.specifier or not same) and (agrees or not any(it.specifier for it in listed)):
            name = same[0].name if same else line.name
            plan.add(replace(line, name=name), f"from {project.place(line.file, line.number)}")
            return


def _add_stated(plan: PackagePlan, project: Project, evidence: Evidence, stated: _Stated) -> None:
    """A README may tell its readers to install the project itself, or to replace a placeholder."""
    own = set(map(canonicalize_name, OwnModules(project.ending(".py")).names))
    known = set(known_modules().values())
    for line, standing in stated:
        is_vouched = line.name in known or (line.specifier and line.name not in own)
        is_wanted = standing == "declared" or (standing == "instructed" and is_vouched)
        if is_wanted and line.name and not line.is_direct and not _is_planned(line.name, plan):
            _add_line(plan, project, _most_exact(line, [it for it, _ in stated]))


def _add_imported(
    plan: PackagePlan, project: Project, evidence: Evidence, stated: Sequence[Line]
) -> None:
    for module, need in sorted(evidence.needs.items()):
        if need.strength == "optional" or module in PACKAGES:
            continue
        if any(provides(it, module) for it in plan.requirements):
            continue
        distribution = known_modules().get(module)
        lines = [it for it in stated if provides(it, module)]
        if from_an_index := [it for it in lines if not it.is_direct]:
            _add_line(plan, project, _most_exact(from_an_index[0], from_an_index))
        elif distribution and not _is_planned(distribution, plan):
            plan.add(Line(name=distribution), f"imported at {need.place}")
        elif lines and not distribution:
            plan.findings.append(_from_an_address(lines[0], module))


def _add_line(plan: PackagePlan, project: Project, line: Line) -> None:
    if not _is_planned(str(line.name), plan):
        plan.add(line, f"from {project.place(line.file, line.number)}")


def _is_planned(name: str, plan: PackagePlan) -> bool:
    names = {it.name for it in plan.requirements} | set(plan.without) | set(plan.conda)
    return name in _ALWAYS_INSTALLED or any(_hold_one_module(name, it or "") for it in names)


def _most_exact(line: Line, stated: Sequence[Line]) -> Line:
    same = [it for it in stated if it.name == line.name and not it.is_direct]
    return next((it for it in (line, *same) if it.specifier), line)


def _hold_one_module(first: str, second: str) -> bool:
    patterns: dict[str, str] = load_table("modules")["same_module"]
    groups = (f"{usual}|{others}" for usual, others in patterns.items())
    return first == second or any(
        re.fullmatch(it, first) and re.fullmatch(it, second) for it in groups
    )


def provides(line: Line, module: str) -> bool:
    """Whether a line that the project itself states is for the package that has this module."""
    repository = re.search(r"([\w.-]+?)(?:\.git)?(?:@[^/]*)?/?$", line.address or "")
    name = line.name or canonicalize_name(repository[1] if repository else "")
    if module in known_modules() and _hold_one_module(name, known_modules()[module]):
        return True
    plain = re.sub(r"^(python-|py-?)|-(python|py|gpu|cuda[0-9x]+|full)$", "", name)
    # A package such as onnx-tf builds on a well-known module, and does not hold it.
    if module not in known_modules():
        plain = re.sub(rf"-({ANY_FRAMEWORK})$", "", plain)
    return canonicalize_name(module) in (name, plain)


def _from_an_address(line: Line, module: str) -> Finding:
    problem = f"{module} comes from an address, which only a requirements file can hold."
    remedy = "Put that address into a file, and name the file under requirements."
    return line.finding("line-dropped", "warning", problem, remedy)


def _add_bounds(plan: PackagePlan, evidence: Evidence) -> None:
    """Bound each package to the releases that have the names in use.

    Where the authors' own pin lacks a name, that code never ran, and the pin holds.
    """
    for row, (name, place) in evidence.breaks.items():
        pins = [
            it.exact_version
            for it in plan.lines
            if row.package in (it.name, distribution_called(it.name or ""))
        ]
        if row.package == PYTHON and PYTHON in plan.keys:
            pins.append(plan.keys[PYTHON][0])
        if all(row.allows(it) for it in pins if it):
            reason = (
                f"{place} uses {name}, which {'came' if row.added else 'went'} in {row.release}"
            )
            specifier, since = row.bound.removeprefix(row.package), row.day if row.added else None
            plan.bounds.append(Bound(row.package, specifier, reason, since=since))


def unknown_imports(plan: PackagePlan, evidence: Evidence, installed: Sequence[str]) -> list[str]:
    """Return the required modules that nothing is known to supply, each with its place."""
    lines = [*plan.requirements, *(Line(name=it) for it in (*installed, *_ALWAYS_INSTALLED))]
    compiled = {name.partition(".")[0] for it in evidence.extensions.values() for name in it}
    return [
        f"{module} ({need.place})"
        for module, need in sorted(evidence.needs.items())
        if need.strength == "required"
        and module not in (*PACKAGES, *compiled)
        and not any(provides(it, module) for it in lines)
    ]
