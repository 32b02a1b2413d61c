"""From a project's evidence to the text of a spec: choose a stack, resolve, and write."""

import os
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from datetime import date, timedelta
from pathlib import Path

from gpurig.compat.cards import card
from gpurig.compat.check import check
from gpurig.compat.parsing import with_flags
from gpurig.compat.stack import Stack
from gpurig.compat.tables import load_table, python_released
from gpurig.findings import BadInput, Finding
from gpurig.findings.messages import listed
from gpurig.revive.conda_builds import supplied_by_conda
from gpurig.revive.conflicts import resolve_conflicts
from gpurig.revive.evidence import Evidence, Packages, Project
from gpurig.revive.filters import drop_unusable_packages, keep_one_build_each
from gpurig.revive.frameworks import (
    SUMMARY_KEYS,
    day_of_stated_framework,
    import_findings,
    is_set_by_key,
    pin_second_frameworks,
    replace_framework_lines,
    replace_listed_framework,
    request_cuda_builds,
    spec_for,
)
from gpurig.revive.needs import complete_plan, unknown_imports
from gpurig.revive.plan import PackagePlan, is_listed
from gpurig.revive.readers import gather_evidence
from gpurig.revive.readers.native_code import is_optional
from gpurig.revive.readers.python_package import is_src_layout
from gpurig.revive.repair import Repair, apply_repairs
from gpurig.revive.spec_text import spec_text
from gpurig.revive.stack import choose_available_stack
from gpurig.revive.translation import plan_packages
from gpurig.spec.model import Spec
from gpurig.spec.requirements import Requirements

# Hardly any package has a wheel for a Python in its first two months.
_UNTIL_FIRST_WHEELS = timedelta(days=60)
# Later commits to a project that names its framework are seldom made with later packages.
_LIFE_OF_A_RELEASE = timedelta(days=365)


@dataclass(frozen=True)
class Draft:
    """The text of a new spec, a one-line summary of its stack, and what the user should know."""

    text: str
    summary: str
    findings: list[Finding]


@dataclass(frozen=True)
class ProjectDraft:
    """A spec for a project, before it becomes text."""

    spec: Spec
    plan: PackagePlan
    # The comment for each key.
    reasons: dict[str, str]
    findings: list[Finding]
    # The version of every package that would be installed.
    versions: dict[str, str] = field(default_factory=dict)
    day_of_newest_pin: Callable[[], str | None] = lambda: None

    @property
    def summary(self) -> str:
        spec = self.spec
        frameworks = {key: getattr(spec, key) for key in SUMMARY_KEYS}
        parts = {"CUDA": spec.cuda, "Python": spec.python, **frameworks, "as of": spec.as_of}
        return ", ".join(f"{name} {value}" for name, value in parts.items() if value)

    def text(self, suggested_imports: Sequence[str] = ()) -> str:
        return spec_text(self.spec, self.reasons, self.plan, suggested_imports)


def draft_from(
    given: Path, gpus: list[str], cuda: str | None, driver: str | None, output: Path
) -> Draft:
    """Draft a spec for the project at `given`, which is its folder or its package list.

    Nothing is written. `output` is where the spec will be saved, and its paths are relative to it.
    """
    asked = with_flags(Stack(), gpus, {"cuda": cuda, "driver": driver})
    require_known_cards(asked)
    project, evidence = gather_evidence(given)
    draft = draft_for(project, evidence, asked, output if output.is_dir() else output.parent)
    modules = [it for it in evidence.imports if it.replace("_", "-").lower() in draft.versions]
    findings = [*draft.findings, *_unknown_import_warnings(draft, evidence)]
    return Draft(draft.text(sorted(modules)), draft.summary, findings)


def draft_for(
    project: Project,
    evidence: Evidence,
    asked: Stack,
    spec_folder: Path,
    repairs: Sequence[Repair] = (),
) -> ProjectDraft:
    """`asked` holds the command's flags, and `repairs` what earlier trials have shown."""
    plan, can_refer_to_list = plan_packages(evidence.packages or Packages(Requirements()))
    is_pinned = any(it.specifier.startswith(("==", "<", "~")) for it in plan.requirements)
    request_cuda_builds(plan)
    complete_plan(plan, project, evidence)
    drop_unusable_packages(plan, evidence.imports)
    apply_repairs(plan, repairs)
    plan.last_day = evidence.last_day and _later(evidence.last_day, _LIFE_OF_A_RELEASE)
    day, why_day = _day(project, evidence, plan, is_pinned)

    choice = choose_available_stack(plan, asked, day)
    # A repair's day is only for the packages, since another stack would be another experiment.
    for moved in (it for it in repairs if it.action == "as_of"):
        day, why_day = moved.value, moved.reason
    spec, reasons = spec_for(choice.stack, day), choice.reasons | {"as_of": why_day}
    replace_listed_framework(plan, spec)
    pin_second_frameworks(plan, spec)
    keep_one_build_each(plan, spec.cuda)
    if (first_wheels := _first_wheels(spec.python)) > (day or first_wheels):
        spec = replace(spec, as_of=first_wheels)
        reasons["as_of"] = f"the first wheels for Python {spec.python}; the project's day is {day}"

    resolution = resolve_conflicts(plan, spec, reasons)
    plan, spec, versions = resolution.plan, resolution.spec, resolution.versions
    replace_framework_lines(plan, spec)
    plan.apt = _apt_packages(versions, evidence) | plan.apt
    env = {f"{name}={it}": f"from {place}" for name, (it, place) in evidence.variables.items()}
    spec, reasons = replace(spec, apt=("git", "vim", *sorted(plan.apt)), env=(*env,)), reasons | env
    findings = [*evidence.findings, *choice.findings, *import_findings(evidence.imports)]

    left_out = {(spec_folder / it.value).resolve() for it in repairs if it.action == "leave out"}
    spec = _with_own_code(spec, project, evidence, plan, spec_folder, left_out)
    if can_refer_to_list and project.package_list and (plan.lines or plan.indexes):
        listed_file = _relative_path(project.package_list, spec_folder)
        spec = replace(spec, requirements=(listed_file, *spec.requirements))
    else:
        _list_in_the_spec(plan, project, spec)
    compiles = bool(spec.runtime_compiler)
    checked = check(replace(spec.stack, compiles_cuda=compiles))
    findings += [*plan.findings, *(it for it in checked if it.severity != "note")]
    return ProjectDraft(
        spec, plan, reasons, findings, versions, lambda: resolution.newest_upload(versions)
    )


def _day(
    project: Project, evidence: Evidence, plan: PackagePlan, is_pinned: bool
) -> tuple[str | None, str]:
    """Return the day as of which packages are chosen, and the reason for it."""
    if not evidence.day:
        return None, ""
    dated = project.place(project.package_list) if project.package_list else None
    days = [(evidence.day, f"the last commit to {dated}")] if dated else []
    # A list without versions can stay as it is for years, so its date says little.
    if evidence.last_day and not (dated and is_pinned):
        limits = [(evidence.last_day, "the last commit to the code")]
        if stated := day_of_stated_framework(plan):
            limits.append((_later(stated, _LIFE_OF_A_RELEASE), "a year after its framework"))
        days.append(min(limits))
    return max([*days, *((it.since, it.reason) for it in plan.bounds if it.since)])


def _later(day: str, by: timedelta) -> str:
    return (date.fromisoformat(day) + by).isoformat()


def _first_wheels(python: str) -> str:
    released = python_released(python)
    return _later(released, _UNTIL_FIRST_WHEELS) if released else ""


def _with_own_code(
    spec: Spec,
    project: Project,
    evidence: Evidence,
    plan: PackagePlan,
    spec_folder: Path,
    left_out: set[Path],
) -> Spec:
    """Add the project's extensions, its compiler, and the project itself if it is a package."""
    in_list = {it.path for it in plan.lines if it.path}
    folders = []
    for folder, modules in evidence.extensions.items():
        if is_optional(modules, evidence):
            problem = f"The code can do without the extension in {project.place(folder)}."
            remedy = "To build it, add that folder under extensions."
            plan.findings.append(Finding("line-dropped", "note", problem, remedy))
        elif folder.resolve() not in in_list | left_out:
            folders.append(_relative_path(folder, spec_folder))
    spec = replace(
        spec, extensions=tuple(folders), runtime_compiler="runtime_compiler" in plan.keys or None
    )

    build_file, top = evidence.build_file, project.folder.resolve()
    if not build_file or top in in_list | left_out:
        return spec
    # Installing it would bring back the requirements that were changed or dropped.
    is_changed = any(
        it.file == str(build_file) and it.severity == "warning" for it in plan.findings
    )
    if is_changed or not (build_file == project.package_list or is_src_layout(build_file)):
        return spec
    return replace(spec, requirements=(_relative_path(build_file, spec_folder),))


def _list_in_the_spec(plan: PackagePlan, project: Project, spec: Spec) -> None:
    """Move the lines under `pip`, because the spec does not refer to their file."""
    for line in [it for it in plan.requirements if it.name not in plan.pip]:
        if line.is_direct:
            problem = f"{line.name or 'This line'} is dropped: `pip` cannot hold its address."
            remedy = "Put that address into a file, and name the file under requirements."
            plan.findings.append(line.finding("line-dropped", "warning", problem, remedy))
        elif not is_set_by_key(line.name, spec) and line.name not in supplied_by_conda(plan, spec):
            plan.add(line, f"from {project.place(line.file, line.number)}")
    plan.without = {}


def _relative_path(path: Path, spec_folder: Path) -> str:
    return os.path.relpath(path.resolve(), spec_folder.resolve())


def _apt_packages(names: Iterable[str], evidence: Evidence) -> dict[str, str]:
    """Return the programs that the project names, and the libraries that its packages load."""
    needs: dict[str, list[str]] = load_table("old_projects")["apt"]
    matches = ((name, key) for name in names for key in needs if re.fullmatch(key, name))
    libraries = {it: f"{name} loads it" for name, key in matches for it in needs[key]}
    stated = evidence.apt.items()
    return libraries | {
        it: f"from {place}" for it, place in stated if is_listed(it, "apt_programs")
    }


def _unknown_import_warnings(draft: ProjectDraft, evidence: Evidence) -> list[Finding]:
    if not (unknown := unknown_imports(draft.plan, evidence, list(draft.versions))):
        return []
    shown = unknown if len(unknown) <= 10 else [*unknown[:9], f"{len(unknown) - 9} more"]
    problem = f"Nothing in the spec is known to supply {listed(shown)}."
    remedy = "If that code matters, add its package under pip. gpurig does not guess a package."
    return [Finding("import-unknown", "warning", problem, remedy)]


def require_known_cards(asked: Stack) -> None:
    """Refuse a card that gpurig does not know, because no stack can be chosen for it."""
    if unknown := [name for name in asked.gpus if card(name) is None]:
        found = check(Stack(gpus=tuple(unknown)))
        raise BadInput(*(replace(finding, severity="error") for finding in found))
