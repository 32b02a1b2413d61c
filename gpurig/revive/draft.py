"""The steps of `init --from`: read the project, choose a stack, resolve, and write the spec."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from gpurig.compat.cards import card
from gpurig.compat.check import check
from gpurig.compat.parsing import with_flags
from gpurig.compat.stack import Stack
from gpurig.compat.tables import load_table
from gpurig.findings import BadInput, Finding
from gpurig.revive.conflicts import resolve_conflicts
from gpurig.revive.evidence import Packages
from gpurig.revive.filters import drop_unusable_packages, keep_one_build_each
from gpurig.revive.frameworks import (
    SUMMARY_KEYS,
    import_findings,
    replace_framework_lines,
    spec_for,
)
from gpurig.revive.readers import gather_evidence
from gpurig.revive.spec_text import spec_text
from gpurig.revive.stack import choose_available_stack
from gpurig.revive.translation import plan_packages
from gpurig.spec.model import Spec
from gpurig.spec.requirements import (
    Requirements,
)


@dataclass(frozen=True)
class Draft:
    """The text of a new spec, a one-line summary of its stack, and what the user should know."""

    text: str
    summary: str
    findings: list[Finding]


def draft_from(
    given: Path, gpus: list[str], cuda: str | None, driver: str | None, output: Path
) -> Draft:
    """Draft a spec for the project at `given`, which is its folder or its package list.

    Nothing is written. `output` is where the spec will be saved, and its paths are relative to it.
    """
    asked = with_flags(Stack(), gpus, {"cuda": cuda, "driver": driver})
    require_known_cards(asked)

    project, evidence = gather_evidence(given)
    plan, can_refer_to_list = plan_packages(evidence.packages or Packages(Requirements()))
    plan.keys = {**evidence.keys, **plan.keys}
    drop_unusable_packages(plan, evidence.imports)

    choice = choose_available_stack(plan, asked, evidence.day)
    keep_one_build_each(plan, str(choice.stack.cuda))
    reasons = choice.reasons | {"as_of": f"the last commit to {project.package_list.name}"}

    resolution = resolve_conflicts(plan, spec_for(choice.stack, evidence.day), reasons)
    plan, spec, installed = resolution.plan, resolution.spec, resolution.versions
    replace_framework_lines(plan, spec)

    spec = replace(spec, apt=_apt_packages(installed))
    if not can_refer_to_list:
        plan.pip = {str(line.name): (line, "") for line in plan.requirements} | plan.pip
        plan.without = {}
    elif plan.lines or plan.indexes:
        spec = replace(spec, requirements=(_relative_path(project.package_list, output),))
    modules = sorted(it for it in evidence.imports if it.replace("_", "-").lower() in installed)
    findings = [
        *choice.findings,
        *plan.findings,
        *import_findings(evidence.imports),
        *check(spec.stack),
    ]
    return Draft(spec_text(spec, reasons, plan, modules), _summary(spec), findings)


def _relative_path(path: Path, output: Path) -> str:
    spec_folder = output if output.is_dir() else output.parent
    return os.path.relpath(path.resolve(), spec_folder.resolve())


def _summary(spec: Spec) -> str:
    frameworks = {key: getattr(spec, key) for key in SUMMARY_KEYS}
    parts = {"CUDA": spec.cuda, "Python": spec.python, **frameworks, "as of": spec.as_of}
    return ", ".join(f"{name} {value}" for name, value in parts.items() if value)


def _apt_packages(names: Iterable[str]) -> tuple[str, ...]:
    """Return the usual tools, and the system libraries that the named Python packages load."""
    needs: dict[str, list[str]] = load_table("old_projects")["apt"]
    found = (it for name in names for key in needs if re.fullmatch(key, name) for it in needs[key])
    return ("git", "vim", *sorted(set(found)))


def require_known_cards(asked: Stack) -> None:
    """Refuse a card that gpurig does not know, because no stack can be chosen for it."""
    if unknown := [name for name in asked.gpus if card(name) is None]:
        found = check(Stack(gpus=tuple(unknown)))
        raise BadInput(*(replace(finding, severity="error") for finding in found))
