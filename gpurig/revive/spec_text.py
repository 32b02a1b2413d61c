"""The text of a spec that was inferred, with the reason beside each choice."""

import json
import re
from collections.abc import Mapping, Sequence

from gpurig.revive.evidence import Worksheet
from gpurig.spec.model import FORMAT, Spec
from gpurig.spec.template import commented


def spec_text(
    spec: Spec, reasons: Mapping[str, str], sheet: Worksheet, modules: Sequence[str]
) -> str:
    rows = [(f"format: {FORMAT}", "")]
    if spec.gpus:
        rows.append((f"gpus: [{', '.join(spec.gpus)}]", "the result must run on these"))
    for key in ("cuda", "python", "torch", "torchvision", "as_of"):
        if value := getattr(spec, key):
            rows.append((f"{key}: {value}", reasons.get(key, "")))
    needs_cudnn = "cudnn" in sheet.keys or sheet.named("tensorflow-gpu")
    rows += [("cudnn: true", "for libraries that bring none")] if needs_cudnn else []
    rows += [("nccl: true", f"from {sheet.keys['nccl'][1]}")] if "nccl" in sheet.keys else []
    rows.append((f"apt: [{', '.join(spec.apt)}]", ""))
    if spec.requirements:
        rows.append((f"requirements: [{', '.join(map(_value, spec.requirements))}]", ""))
    pip = {line.request: reason for line, reason in sheet.pip.values()}
    for key, items in (("without", sheet.without), ("pip", pip), ("conda", sheet.conda)):
        rows += [(f"{key}:", "")] if items else []
        rows += [(f"  - {_value(item)}", reason) for item, reason in sorted(items.items())]
    rows.append(("# files: [.]", "puts the project into the image"))
    if modules:
        rows.append((f"# imports: [{', '.join(modules)}]", "verify checks these"))
    return commented(rows)


def _value(text: str) -> str:
    return text if re.fullmatch(r"[\w.][\w./<>=!~*+-]*", text) else json.dumps(text)
