"""Runs the probe and the framework checks on a target's GPUs, for the suite to judge."""

from dataclasses import dataclass, field
from typing import Any

from gpurig.compat.cards import capability, code_in_flags, has_code_for
from gpurig.findings import Finding
from gpurig.lock.model import Lock
from gpurig.probe.frameworks import CHECKS
from gpurig.probe.judge import NO_GPU
from gpurig.target.base import Target
from gpurig.target.prober import Prober, prober_for

FRAMEWORK_SECONDS = 300
_ARCHITECTURES = "import torch; print(getattr(torch._C, '_cuda_getArchFlags', str)() or '')"


@dataclass(frozen=True)
class GpuRun:
    why_not: str | None = None
    probe: dict[str, Any] | None = None
    # By GPU and check: `error`, `absent`, or else `detail`.
    frameworks: dict[int, dict[str, dict[str, Any]]] = field(default_factory=dict)
    why_no_frameworks: str | None = None

    @property
    def findings(self) -> list[Finding]:
        found = [Finding(**it) for it in self.probe["findings"]] if self.probe else []
        ways = {checks["tvm"].get("detail") for checks in self.frameworks.values()}
        return found + [
            Finding("tvm-launch", "note", f"TVM's kernel was {way}.", "Nothing needs to change.")
            for way in sorted(filter(None, ways))
        ]


def run_on_gpus(target: Target, lock: Lock | None, python: str | None) -> GpuRun:
    if target.why_no_gpu:
        return GpuRun(why_not=target.why_no_gpu)
    prober = prober_for(target, python)
    probe = prober.examine("smoke")
    if absence := next((it for it in probe["findings"] if it["code"] == NO_GPU), None):
        return GpuRun(why_not=absence["problem"].rstrip("."))
    working = [gpu for gpu in probe["gpus"] if "kernel" in gpu["passed"]]
    usable = _meant_for(working, lock, prober)
    if not usable:
        cards = ", ".join(sorted({gpu["name"] for gpu in working}))
        reason = (
            f"this image has no code for {cards}" if working else "no GPU ran the probe's kernel"
        )
        return GpuRun(probe=probe, why_no_frameworks=reason)
    return GpuRun(
        probe=probe, frameworks={n: framework_checks(prober, f"cuda:{n}") for n in usable}
    )


def framework_checks(prober: Prober, device: str) -> dict[str, dict[str, Any]]:
    said = prober.run("frameworks", [device], FRAMEWORK_SECONDS)
    done = {line["check"]: line for line in said.facts}
    return {name: done.get(name, {"error": said.stopped}) for name in CHECKS}


def _meant_for(gpus: list[dict[str, Any]], lock: Lock | None, prober: Prober) -> list[int]:
    """A builder's own card need not be one that the image is for."""
    if lock is None or not lock.wheel("torch") or not gpus:
        return [gpu["index"] for gpu in gpus]
    flags = prober.target.run([prober.python, "-B", "-c", _ARCHITECTURES]).stdout
    promised = set(map(capability, lock.gpus))
    code = code_in_flags(flags)[0] or promised
    return [it["index"] for it in gpus if it["sm"] in promised or has_code_for(it["sm"], code, ())]
