"""Infers CUDA, Python and torch from a project's lines and its date."""

import re
from collections import Counter
from dataclasses import dataclass, replace
from datetime import date, timedelta

from packaging.specifiers import SpecifierSet

from gpurig.compat.check import check, with_full_cuda
from gpurig.compat.nearest import nearest_stack
from gpurig.compat.releases import paired_torchvision
from gpurig.compat.stack import Stack
from gpurig.compat.tables import load_table
from gpurig.findings import Faulty, Finding, has_errors
from gpurig.revive.evidence import Worksheet
from gpurig.revive.filters import built_for
from gpurig.spec.framework_lines import fitting_torch, index_tag, torchvision_for
from gpurig.spec.requirement_lines import Line
from gpurig.versions import NONE, BuildVersion, cuda_serves, has_python, numbers, series, tagged

_USUAL_CUDA = "10.2"
# Most packages have wheels for a Python half a year after its release.
_UNTIL_WHEELS = timedelta(days=180)
_NAMES = {"cuda": "CUDA", "python": "Python", "torch": "torch", "torchvision": "torchvision"}


@dataclass(frozen=True)
class Choice:
    stack: Stack
    reasons: dict[str, str]
    findings: list[Finding]


def choose_stack(sheet: Worksheet, asked: Stack, day: str | None, only_pypi: bool) -> Choice:
    """`asked` holds the flags. `only_pypi` moves CUDA rather than use PyTorch's own index."""
    torch, vision = (
        [it for it in sheet.named(name) if not it.is_constraint]
        for name in ("torch", "torchvision")
    )
    cuda, why_cuda = _stated_cuda(sheet, torch, asked)
    python, why_python = sheet.keys.get("python", (None, ""))
    why_python = why_python and f"from {why_python}"
    stack, why_torch = replace(asked, cuda=cuda, python=python, toolkit="conda"), ""
    if (torch or vision) and not any(it.is_direct for it in torch):
        stack = _with_torch(with_full_cuda(stack), torch, vision, day, only_pypi)
        why_torch = f"for {(torch + vision)[0].request}"
    if not stack.cuda:
        own = stack.torch_cuda
        votes = Counter(filter(None, map(built_for, sheet.wanted))).most_common()
        voted = max(votes, key=lambda it: (it[1], numbers(it[0])))[0] if votes else None
        stack = replace(stack, cuda=own or voted or _USUAL_CUDA)
        why_cuda = (
            "that of PyPI's torch" if own else "that of its libraries" if voted else "a guess"
        )
    if not stack.python or numbers(stack.python) < (3, 7):
        why_python = (
            f"the oldest there is; {python} {why_python}" if python else "usual at the time"
        )
        stack = replace(stack, python="3.7" if python else _usual_python(sheet, stack, day))
    reasons = {"cuda": why_cuda, "python": why_python, "torch": why_torch}
    return _mended(with_full_cuda(stack), reasons, asked)


def _stated_cuda(sheet: Worksheet, torch: list[Line], asked: Stack) -> tuple[str | None, str]:
    if asked.cuda:
        return asked.cuda, "from --cuda"
    if "cuda" in sheet.keys:
        return sheet.keys["cuda"][0], f"from {sheet.keys['cuda'][1]}"
    said = " ".join(
        [*(f"{it.specifier} {it.address}" for it in torch), index_tag(sheet.indexes) or ""]
    )
    tag = re.search(r"cu([0-9]{1,2})([0-9])\b", said)
    return (f"{tag[1]}.{tag[2]}", "from torch's build") if tag else (None, "")


def _with_torch(
    stack: Stack, torch: list[Line], vision: list[Line], day: str | None, only_pypi: bool
) -> Stack:
    choices = [
        release
        for lines in ((torch, vision), (torch, []), ([], []))
        for release in fitting_torch(*lines, day)
    ]
    allowed = list(fitting_torch(torch, vision, day)) or choices[:1]
    suits = (
        it
        for it in allowed
        if (not stack.python or has_python(it.pythons, stack.python))
        and (not stack.cuda or any(cuda_serves(stack.cuda, cuda) for cuda in it.builds))
    )
    release = next(suits, allowed[0])
    pair = paired_torchvision(release.version)
    paired = torchvision_for(release.version, vision) or (pair and pair.version) if vision else None
    stack = replace(stack, torch=release.version, torchvision=paired or NONE)
    if (
        stack.cuda
        and not stack.torch_build
        and series(stack.cuda) in release.builds
        and not only_pypi
    ):
        return replace(stack, torch=tagged(release.version, stack.cuda))
    return stack


def _usual_python(sheet: Worksheet, stack: Stack, day: str | None) -> str:
    released: dict[str, str] = load_table("dates")["python"]
    allowed = SpecifierSet(sheet.keys.get("python range", ("", ""))[0])
    torch = stack.torch_release
    if day is None and torch:
        day = load_table("dates")["torch"].get(torch.version)
    settled_by = (date.fromisoformat(day or "2020-12-31") - _UNTIL_WHEELS).isoformat()
    fitting = [it for it in released if not torch or has_python(torch.pythons, it)]
    fitting = [it for it in fitting if allowed.contains(f"{it}.20")] or fitting or list(released)
    return next((it for it in reversed(fitting) if released[it] <= settled_by), fitting[0])


def _mended(stack: Stack, reasons: dict[str, str], asked: Stack) -> Choice:
    found = check(stack)
    if not has_errors(found):
        return Choice(stack, reasons, [])
    new = nearest_stack(stack)
    if (new.gpus, new.driver) != (stack.gpus, stack.driver) or (
        asked.cuda and new.cuda != stack.cuda
    ):
        raise Faulty(*found)
    cause = next(it for it in found if it.severity == "error").problem.split(" You would see")[0]
    findings = []
    for part, name in _NAMES.items():
        old, now = getattr(stack, part), getattr(new, part)
        if old != now:
            reasons[part] = f"the nearest to {old} that fits"
            problem = f"{name} {old} becomes {now or NONE}. {cause}"
            findings.append(
                Finding("line-changed", "warning", problem, "If that matters, edit it.")
            )
    torchvision = new.named_torchvision
    plain = BuildVersion.of(str(new.torchvision)).release if torchvision else new.torchvision
    return Choice(replace(new, torchvision=plain), reasons, findings)
