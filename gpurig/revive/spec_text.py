"""Writes the text of a drafted spec, with the reason for each choice in a comment."""

import json
import re
from collections.abc import Mapping, Sequence

from gpurig.revive.frameworks import FRAMEWORK_KEYS, needs_cudnn
from gpurig.revive.plan import PackagePlan
from gpurig.spec.model import FORMAT, Spec
from gpurig.spec.template import commented


def spec_text(
    spec: Spec, reasons: Mapping[str, str], plan: PackagePlan, modules: Sequence[str]
) -> str:
    """`reasons` has the comment for each key, and `modules` are suggested for `imports`."""
    rows = [(f"format: {FORMAT}", "")]
    if spec.gpus:
        rows.append((f"gpus: [{', '.join(spec.gpus)}]", "the result must run on these"))
    for key in ("cuda", "python", *FRAMEWORK_KEYS.values(), "as_of"):
        if value := getattr(spec, key):
            rows.append((f"{key}: {value}", reasons.get(key, "")))
    has_cudnn = "cudnn" in plan.keys or needs_cudnn(plan)
    rows += [("cudnn: true", "for libraries that bring none")] if has_cudnn else []
    rows += [("nccl: true", f"from {plan.keys['nccl'][1]}")] if "nccl" in plan.keys else []
    rows.append((f"apt: [{', '.join(spec.apt)}]", ""))
    if spec.requirements:
        rows.append((f"requirements: [{', '.join(map(_yaml_string, spec.requirements))}]", ""))
    pip = {line.request: reason for line, reason in plan.pip.values()}
    for key, items in (("without", plan.without), ("pip", pip), ("conda", plan.conda)):
        rows += [(f"{key}:", "")] if items else []
        rows += [(f"  - {_yaml_string(item)}", reason) for item, reason in sorted(items.items())]
    rows.append(("# files: [.]", "puts the project into the image"))
    if modules:
        rows.append((f"# imports: [{', '.join(modules)}]", "verify checks these"))
    return commented(rows)


def _yaml_string(text: str) -> str:
    """Quote the text unless YAML reads it correctly as it is."""
    return text if re.fullmatch(r"[\w.][\w./<>=!~*+-]*", text) else json.dumps(text)
