"""Writes a drafted spec as YAML, with the origin of each line in its comment."""

import hashlib
import json
import re
from collections.abc import Iterator, Mapping, Sequence

from gpurig.revive.frameworks import FRAMEWORK_KEYS
from gpurig.revive.plan import PackagePlan
from gpurig.spec.model import FORMAT, Spec
from gpurig.spec.template import commented

_SEAL = "# `gpurig revive` wrote this file, and will not change it once you have. Checksum: "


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
    has_framework = any(map(spec.version, FRAMEWORK_KEYS.values()))
    if "cudnn" in plan.keys and not has_framework:
        rows.append(("cudnn: true", "for libraries that bring none"))
    for key in (it for it in ("nccl", "runtime_compiler") if it in plan.keys):
        rows.append((f"{key}: true", f"{'from' if key == 'nccl' else 'for'} {plan.keys[key][1]}"))
    if plan.apt:
        rows += _block("apt", {it: plan.apt.get(it, "") for it in spec.apt})
    else:
        rows += _inline("apt", spec.apt, "")
    rows += _inline("requirements", spec.requirements, "")
    rows += _inline("extensions", spec.extensions, "their setup.py compiles code")
    pip = {line.request: reason for line, reason in plan.pip.values()}
    for key, items in (("without", plan.without), ("pip", pip), ("conda", plan.conda)):
        rows += _block(key, dict(sorted(items.items())))
    rows += _block("env", {it: reasons.get(it, "") for it in spec.env})
    comment = "puts the project into the image"
    rows += _inline("files", spec.files, comment) if spec.files else [("# files: [.]", comment)]
    for key in ("imports", "tests"):
        rows += _block(
            key, dict.fromkeys(getattr(spec, key), ""), "these worked; verify checks them"
        )
    if modules:
        rows.append((f"# imports: [{', '.join(modules)}]", "verify checks these"))
    return commented(rows)


def _inline(key: str, items: Sequence[str], comment: str) -> Iterator[tuple[str, str]]:
    if items:
        yield f"{key}: [{', '.join(map(_yaml_string, items))}]", comment


def _block(key: str, items: Mapping[str, str], comment: str = "") -> Iterator[tuple[str, str]]:
    if items:
        yield f"{key}:", comment
        yield from ((f"  - {_yaml_string(item)}", reason) for item, reason in items.items())


def _yaml_string(text: str) -> str:
    """Quote the text unless YAML reads it correctly as it is."""
    is_plain = re.fullmatch(r"[\w.][\w./<>=!~*+-]*", text)
    return text if is_plain else json.dumps(text, ensure_ascii=not text.isprintable())


def sealed(text: str) -> str:
    """Return the text under a line with its checksum, by which `is_unedited` knows it again."""
    return f"{_SEAL}{hashlib.sha256(text.encode()).hexdigest()[:12]}\n{text}"


def is_unedited(text: str) -> bool:
    return text == sealed(text.partition("\n")[2])
