"""Everything that drafting a spec knows about particular frameworks: torch, TVM and TensorFlow."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from gpurig.compat.check import with_full_cuda
from gpurig.compat.releases import paired_torchvision
from gpurig.compat.stack import Stack
from gpurig.compat.tables import load_table
from gpurig.findings import BadInput, Finding, ToolFailed
from gpurig.lock.python import uv_for
from gpurig.lock.uv import NoSolution
from gpurig.revive.plan import PackagePlan
from gpurig.spec.framework_lines import (
    fitting_torch,
    index_tag,
    is_torch_index,
    settled,
    torchvision_for,
)
from gpurig.spec.model import Spec
from gpurig.spec.requirement_lines import Line
from gpurig.spec.requirements import Index, Requirements
from gpurig.spec.values import is_not_apache_tvm
from gpurig.versions import NONE, BuildVersion, cuda_serves, has_python, numbers, series, tagged

# The packages that have a key of the same name in the spec.
FRAMEWORK_KEYS = ("torch", "torchvision")
# The keys among those that a draft's one-line summary mentions.
SUMMARY_KEYS = ("torch",)
# The conda packages whose version is that of CUDA.
CONDA_CUDA_PACKAGES = ("pytorch-cuda",)
# How the names begin of the conda packages whose build string names their CUDA.
CONDA_PREFIXES_WITH_CUDA_TAG = ("pytorch",)


def with_framework(
    stack: Stack, plan: PackagePlan, day: str | None, only_pypi: bool
) -> tuple[Stack, dict[str, str]]:
    """Add the framework that the project requires to the stack, and its CUDA if that is open.

    Also return the reason for each key that this sets.
    """
    torch, vision = (
        [it for it in plan.named(name) if not it.is_constraint] for name in FRAMEWORK_KEYS
    )
    reasons = {}
    places = [*(f"{it.specifier} {it.address}" for it in torch), index_tag(plan.indexes) or ""]
    if not stack.cuda and (tag := re.search(r"cu([0-9]{1,2})([0-9])\b", " ".join(places))):
        stack, reasons["cuda"] = replace(stack, cuda=f"{tag[1]}.{tag[2]}"), "from torch's build"
    if (torch or vision) and not any(it.is_direct for it in torch):
        stack = _with_torch(with_full_cuda(stack), torch, vision, day, only_pypi)
        reasons["torch"] = f"for {(torch + vision)[0].request}"
    if not stack.cuda and stack.torch_cuda:
        stack, reasons["cuda"] = replace(stack, cuda=stack.torch_cuda), "that of PyPI's torch"
    return stack, reasons


def _with_torch(
    stack: Stack, torch: list[Line], vision: list[Line], day: str | None, only_pypi: bool
) -> Stack:
    """Choose an allowed torch release, preferring one built for the stated CUDA and Python."""
    choices = [
        release
        for lines in ((torch, vision), (torch, []), ([], []))
        for release in fitting_torch(*lines, day)
    ]
    allowed = list(fitting_torch(torch, vision, day)) or choices[:1]
    suitable = (
        it
        for it in allowed
        if (not stack.python or has_python(it.pythons, stack.python))
        and (not stack.cuda or any(cuda_serves(stack.cuda, cuda) for cuda in it.builds))
    )
    release = next(suitable, allowed[0])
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


def supports_python(stack: Stack, python: str) -> bool:
    """Whether the stack's framework, if it has one, was published for this Python."""
    torch = stack.torch_release
    return not torch or has_python(torch.pythons, python)


def release_day(stack: Stack) -> str | None:
    """Return the date on which the stack's framework was released, if that is known."""
    days: dict[str, str] = load_table("dates")["torch"]
    return days.get(stack.torch_release.version) if stack.torch_release else None


def without_companion_tag(stack: Stack) -> Stack:
    """Remove a tag such as +cu113 from torchvision, which takes its build from torch."""
    if not stack.named_torchvision:
        return stack
    return replace(stack, torchvision=BuildVersion.of(str(stack.torchvision)).release)


def spec_for(stack: Stack, day: str | None) -> Spec:
    """Return a spec with the stack's cards, CUDA, Python and framework, and no packages."""
    return Spec(
        gpus=stack.gpus,
        cuda=str(stack.cuda),
        python=str(stack.python),
        torch=stack.torch,
        torchvision=stack.torchvision if stack.torch else None,
        as_of=day,
    )


def unavailable_build(stack: Stack) -> Finding | None:
    """Return a warning if the stack needs a build from PyTorch's index that cannot be had there."""
    torch = stack.torch
    if not torch or not BuildVersion.of(torch).cuda:
        return None
    spec = spec_for(stack, None)
    try:
        uv_for(spec, spec.python, Requirements()).offers([("torch", torch)])
    except (NoSolution, ToolFailed):
        problem = f"PyTorch's own index did not give torch {torch}, so the spec has PyPI's."
        remedy = "To insist, give --cuda, and see GPURIG_TORCH_MIRROR in docs/mirrors.md."
        return Finding("line-changed", "warning", problem, remedy)
    return None


def other_indexes(indexes: Sequence[Index]) -> list[Index]:
    """Leave out a framework's index, because the framework's key already selects it."""
    return [it for it in indexes if not is_torch_index(it)]


def replace_framework_lines(plan: PackagePlan, spec: Spec) -> None:
    """Let the framework's keys replace its requirements, and skip lines that contradict them."""
    if not spec.torch:
        return
    for name in FRAMEWORK_KEYS:
        plan.pip.pop(name, None)
        lines = [line for line in plan.lines if line.name == name and name not in plan.without]
        try:
            agrees = settled(spec, Requirements(lines, plan.indexes))[0] == spec
        except BadInput:
            agrees = False
        if lines and not agrees:
            plan.without[name] = f"the {name} key takes its place"
            plan.warn(lines[0], f"{lines[0].request} becomes {getattr(spec, name)}.")


def import_findings(imported: Mapping[str, tuple[Path, int]]) -> list[Finding]:
    """Warn if the code imports a framework that no published wheel can supply."""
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


def unofficial_package_reason(line: Line) -> str | None:
    """Return why a line must be dropped, if it names a stranger's upload of a framework."""
    if is_not_apache_tvm(str(line.name)) and not line.is_direct:
        return "Apache does not publish it; give the tvm key your own build"
    return None


def cuda_of_release(line: Line) -> str | None:
    """Return the CUDA version that a pinned release of tensorflow-gpu was built for."""
    version = re.match(r"[0-9]+\.[0-9]+", line.exact_version or "")
    if line.name != "tensorflow-gpu" or not version:
        return None
    rows = load_table("old_projects")["tensorflow_cuda"]
    return next((rows[it] for it in reversed(rows) if numbers(it) <= numbers(version[0])), None)


def needs_cudnn(plan: PackagePlan) -> bool:
    """Whether the project requires a framework whose wheel does not include cuDNN."""
    return bool(plan.named("tensorflow-gpu"))
