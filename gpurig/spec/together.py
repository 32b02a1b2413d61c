"""Errors that lie between a spec's keys, once it has what it inherits."""

from typing import Any

from gpurig.compat.installers import INSTALLER_KINDS
from gpurig.compat.tables import series
from gpurig.spec.model import NONE, Spec
from gpurig.spec.problems import Problems, quoted
from gpurig.spec.tree import Node


def check_together(
    values: dict[str, Any], nodes: dict[str, Node], builds: dict[str, str], problems: Problems
) -> None:
    """`builds` holds the CUDA that each +cu suffix named."""
    for key, cuda in builds.items():
        if values.get("cuda") and series(values["cuda"]) != cuda:
            problem = f"{key}: this build is for CUDA {cuda}, but cuda is {values['cuda']}."
            problems.add("spec-bad-value", nodes[key].line, problem, "Remove the +cu part.")
    misread = "torch" in nodes and nodes["torch"].text.lower() != NONE
    unpaired = not values.get("torch") and not misread and "torchvision" in nodes
    if unpaired and values["torchvision"] not in (None, NONE):
        problem = "torchvision is set, but torch is not."
        problems.add("spec-missing-key", nodes["torchvision"].line, problem, "Add `torch: 1.12.1`.")
    _check_tvm(values, nodes, problems)
    for key in ("installer", "installer_sha256"):
        if key in nodes and values[key] and values.get("toolkit") not in INSTALLER_KINDS:
            problem = f"{key} is set, but the toolkit does not come from an installer."
            remedy = "Add `toolkit: runfile` or `toolkit: deb`."
            problems.add("spec-missing-key", nodes[key].line, problem, remedy)


def _check_tvm(values: dict[str, Any], nodes: dict[str, Node], problems: Problems) -> None:
    spec = Spec(cuda="", python="", tvm=values.get("tvm"))
    sources = [None, spec.tvm_release, spec.tvm_wheel, *(it.name for it in values.get("steps", ()))]
    if spec.tvm not in sources and (node := nodes.get("tvm") or nodes.get("steps")):
        problem = f"tvm: {quoted(str(spec.tvm))} is not a version, a wheel or the name of a step."
        problems.add("spec-bad-value", node.line, problem, "Write it like 0.27, or add that step.")
