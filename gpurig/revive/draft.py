"""Reads a project's files, settles every line, and writes the spec's text."""

import copy
import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from gpurig.compat.cards import card
from gpurig.compat.check import check
from gpurig.compat.parsing import with_flags
from gpurig.compat.stack import Stack
from gpurig.compat.tables import load_table
from gpurig.findings import BadInput, Finding, ToolFailed
from gpurig.lock.python import uv_for
from gpurig.lock.uv import NoSolution
from gpurig.revive.conda_lines import is_condas, translate_conda
from gpurig.revive.conflicts import Mender, unchecked
from gpurig.revive.evidence import Worksheet
from gpurig.revive.filters import one_build_each, weed
from gpurig.revive.folder import imported_modules, last_commit, package_lists, stated_python
from gpurig.revive.spec_text import spec_text
from gpurig.revive.stack import Choice, choose_stack
from gpurig.spec.framework_lines import settled
from gpurig.spec.model import Spec
from gpurig.spec.requirement_lines import Line
from gpurig.spec.requirements import (
    Requirements,
    environment_dependencies,
    is_environment,
    read_requirements,
)
from gpurig.versions import BuildVersion, has_python, numbers


@dataclass(frozen=True)
class Draft:
    text: str
    summary: str
    findings: list[Finding]


def draft_from(
    given: Path, gpus: list[str], cuda: str | None, driver: str | None, output: Path
) -> Draft:
    """The spec's paths suit a file at `output`."""
    asked = with_flags(Stack(), gpus, {"cuda": cuda, "driver": driver})
    require_known_cards(asked)
    spec_folder = output if output.is_dir() else output.parent
    lists = package_lists(given)
    folder = given if given.is_dir() else given.parent
    found = read_requirements(lists, folder)
    imported = imported_modules(folder)
    sheet, is_usable = _worksheet(lists, found)
    if python := stated_python(folder):
        sheet.keys.setdefault("python", python)
    weed(sheet, imported)
    day = last_commit(found.files)
    choice = _reachable(sheet, asked, day)
    one_build_each(sheet, str(choice.stack.cuda))
    reasons = choice.reasons | {"as_of": f"the last commit to {lists[0].name}"}
    spec = _spec(choice.stack, day)
    versions = {str(line.name): "" for line in sheet.wanted}
    try:
        sheet, spec, versions = _checked(sheet, spec, reasons)
    except ToolFailed as error:
        sheet.findings.append(unchecked(error.findings[0]))
    _settle_torch(sheet, spec)
    if not is_usable:
        sheet.pip = {str(line.name): (line, "") for line in sheet.wanted} | sheet.pip
        sheet.without = {}
    paths = [os.path.relpath(path.resolve(), spec_folder.resolve()) for path in lists]
    has_lines = is_usable and (sheet.lines or sheet.indexes)
    spec = replace(spec, requirements=tuple(paths) if has_lines else (), apt=_apt(versions))
    findings = [*choice.findings, *sheet.findings, *_tvm_findings(imported), *check(spec.stack)]
    parts = {"CUDA": spec.cuda, "Python": spec.python, "torch": spec.torch, "as of": spec.as_of}
    summary = ", ".join(f"{name} {value}" for name, value in parts.items() if value)
    modules = [name for name in imported if name.replace("_", "-").lower() in versions]
    return Draft(spec_text(spec, reasons, sheet, sorted(modules)), summary, findings)


def _worksheet(lists: Sequence[Path], found: Requirements) -> tuple[Worksheet, bool]:
    """And whether the spec can refer to the files, which it cannot where a fault has no name."""
    sheet, is_usable = Worksheet(found.lines, found.indexes), True
    conda = [
        (Line(file=str(path), number=node.line), node.text)
        for path in filter(is_environment, lists)
        for node in environment_dependencies(path)
        if node.text
    ]
    for fault in found.faults:
        finding, name = fault.finding, fault.name
        where = Line(file=finding.file or "", number=finding.line, name=name)
        if finding.severity != "error":
            sheet.findings.append(finding)
            continue
        is_usable = is_usable and name is not None
        sheet.without |= {name: "pip cannot use this line"} if name else {}
        if is_condas(fault.text):
            conda.append((where, fault.text))
        elif name and re.search(r"@ *file:///.*(conda|/build/|/tmp/)", fault.text):
            sheet.change(where, "its path was on the machine where conda built it")
        else:
            problem = f"This line is dropped: {finding.problem}"
            sheet.findings.append(
                replace(finding, code="line-dropped", severity="warning", problem=problem)
            )
    if not is_usable and (found.indexes or any(line.is_direct for line in found.lines)):
        raise BadInput(*found.findings)
    translate_conda(conda, sheet)
    return sheet, is_usable


def _spec(stack: Stack, day: str | None) -> Spec:
    return Spec(
        gpus=stack.gpus,
        cuda=str(stack.cuda),
        python=str(stack.python),
        torch=stack.torch,
        torchvision=stack.torchvision if stack.torch else None,
        as_of=day,
    )


def _reachable(sheet: Worksheet, asked: Stack, day: str | None) -> Choice:
    """A build from PyTorch's own index is chosen only if that index has it."""
    choice = choose_stack(sheet, asked, day, only_pypi=False)
    torch = choice.stack.torch
    if not torch or not BuildVersion.of(torch).cuda or asked.cuda:
        return choice
    spec = _spec(choice.stack, None)
    try:
        uv_for(spec, spec.python, Requirements()).offers([("torch", torch)])
    except (NoSolution, ToolFailed):
        choice = choose_stack(sheet, asked, day, only_pypi=True)
        problem = f"PyTorch's own index did not give torch {torch}, so the spec has PyPI's."
        remedy = "To insist, give --cuda, and see GPURIG_TORCH_MIRROR in docs/mirrors.md."
        choice.findings.append(Finding("line-changed", "warning", problem, remedy))
    return choice


def _checked(
    original: Worksheet, spec: Spec, reasons: dict[str, str]
) -> tuple[Worksheet, Spec, dict[str, str]]:
    sheet = copy.deepcopy(original)
    mender = Mender(sheet, spec)
    versions = mender.solved()
    if spec.as_of is None and (day := mender.newest_upload(versions)):
        reasons["as_of"] = "git has no date for the file, so this is that of its newest pin"
        return _checked(original, replace(spec, as_of=day), reasons)
    if mender.spec.as_of != spec.as_of:
        reasons["as_of"] = "the day of its newest pin"
    older = f"3.{numbers(spec.python)[1] - 1}"
    if lacking := mender.lacking_wheels(versions, older):
        torch = spec.stack.torch_release
        can_move = "python" not in sheet.keys and older != "3.6"
        if can_move and (not torch or has_python(torch.pythons, older)):
            reasons["python"] = f"{lacking[0].request} has no wheel for a later one"
            return _checked(original, replace(spec, python=older), reasons)
        mender.move_to_wheels(lacking)
        versions = mender.solved()
    return sheet, mender.spec, versions


def _settle_torch(sheet: Worksheet, spec: Spec) -> None:
    """The keys take the place of these lines. One that disagrees with them is passed over."""
    if not spec.torch:
        return
    for name in ("torch", "torchvision"):
        sheet.pip.pop(name, None)
        lines = [line for line in sheet.lines if line.name == name and name not in sheet.without]
        try:
            agrees = settled(spec, Requirements(lines, sheet.indexes))[0] == spec
        except BadInput:
            agrees = False
        if lines and not agrees:
            sheet.without[name] = f"the {name} key takes its place"
            sheet.warn(lines[0], f"{lines[0].request} becomes {getattr(spec, name)}.")


def _apt(names: Iterable[str]) -> tuple[str, ...]:
    needs: dict[str, list[str]] = load_table("old_projects")["apt"]
    found = (it for name in names for key in needs if re.fullmatch(key, name) for it in needs[key])
    return ("git", "vim", *sorted(set(found)))


def _tvm_findings(imported: dict[str, tuple[Path, int]]) -> list[Finding]:
    relay = next((it for name, it in imported.items() if f"{name}.".startswith("tvm.relay.")), None)
    tvm = next((it for name, it in imported.items() if f"{name}.".startswith("tvm.")), None)
    if not tvm:
        return []
    last = load_table("tvm")["last_with_relay"]
    remedy = f"Give the tvm key a wheel of TVM {last} or earlier, or a step that builds it."
    if relay:
        problem = "The project imports tvm.relay, which no published apache-tvm wheel has."
        return [Finding("tvm-relay-missing", "warning", problem, remedy, str(relay[0]), relay[1])]
    problem = "The project imports tvm. The published wheels are far later, with another interface."
    return [Finding("tvm-unavailable", "warning", problem, remedy, str(tvm[0]), tvm[1])]


def require_known_cards(asked: Stack) -> None:
    if unknown := [name for name in asked.gpus if card(name) is None]:
        found = check(Stack(gpus=tuple(unknown)))
        raise BadInput(*(replace(finding, severity="error") for finding in found))
