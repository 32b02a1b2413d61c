"""Runs the probe and the framework checks on a target's GPUs, for the suite to judge."""

from dataclasses import dataclass, field
from typing import Any

from gpurig.compat.cards import capability, code_in_flags, has_code_for
from gpurig.findings import Finding
from gpurig.frameworks import FRAMEWORKS
from gpurig.lock.model import Lock
from gpurig.probe.judge import NO_GPU
from gpurig.target.base import Target
from gpurig.target.prober import Prober, prober_for

FRAMEWORK_SECONDS = 300
# The framework that each check belongs to.
CHECKS = {check: it for it in FRAMEWORKS for check in it.script.checks}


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
        for check, note in (pair for it in FRAMEWORKS for pair in it.script.notes.items()):
            details = {checks[check].get("detail") for checks in self.frameworks.values()}
            found += map(note, sorted(filter(None, details)))
        return found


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
    """The indexes of the GPUs that the spec names, or that every framework has code for.

    The machine that verifies an image may have a card that the image was never meant for.
    """
    for framework in FRAMEWORKS:
        program = framework.script.architectures
        if program and gpus and lock and lock.wheel(framework.package.distribution):
            flags = prober.target.run([prober.python, "-B", "-c", program]).stdout
            promised = set(map(capability, lock.gpus))
            code = code_in_flags(flags)[0] or promised
            gpus = [it for it in gpus if it["sm"] in promised or has_code_for(it["sm"], code, ())]
    return [gpu["index"] for gpu in gpus]
