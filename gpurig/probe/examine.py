"""Examines every GPU, each in a process of its own."""

import os
from typing import Any, Dict, List, Optional

from .children import run_in_child
from .host import host_memory
from .judge import NO_GPU, Finding, failure_finding, finding, health_findings, summarised

# The time limit for one GPU in each tier.
SECONDS = {"smoke": 28, "full": 120}
# Counting the GPUs gets this many times one GPU's time limit. Without persistence mode, the driver
# takes a few seconds to wake each of up to 16 GPUs.
_COUNTING_FACTOR = 3


def examine(tier: str, seconds: Optional[float] = None) -> Dict[str, Any]:
    """Test every visible GPU, and return the result that `--json` prints.

    `seconds` replaces the tier's time limit for each GPU.
    """
    limit = seconds or SECONDS[tier]
    reports, stopped = run_in_child("worker", ["count"], _COUNTING_FACTOR * limit)
    counted = reports[-1] if reports else {}
    findings: List[Finding] = list(filter(None, [failure_finding("CUDA", counted, stopped)]))
    count = counted.get("count", 0)
    if not count and not findings:
        findings.append(
            finding(NO_GPU, "error", "The driver offers no GPU.", "Run `gpurig doctor`.")
        )
    chosen = os.environ.get("CUDA_VISIBLE_DEVICES")
    names = chosen.split(",")[:count] if chosen else [str(index) for index in range(count)]
    gpus = []
    for index, name in enumerate(names):
        visible = [name, names[(index + 1) % count]][:count]
        gpus.append(_examine_gpu(index, ",".join(visible), tier, limit, findings))
    return {
        "ok": not any(it["severity"] == "error" for it in findings),
        "findings": sorted(findings, key=lambda it: it["severity"] != "error"),
        "cuda": counted.get("cuda"),
        "host_memory": host_memory(),
        "gpus": gpus,
    }


def _examine_gpu(
    index: int, visible: str, tier: str, seconds: float, findings: List[Finding]
) -> Dict[str, Any]:
    """Test the first of the `visible` devices, return its facts, and append to `findings`."""
    reports, stopped = run_in_child("worker", [tier], seconds, CUDA_VISIBLE_DEVICES=visible)
    gpu: Dict[str, Any] = {"index": index}
    merged: Dict[str, Any] = {}
    for report in reports:
        gpu.update(report.get("facts", {}))
        merged.update(report)
    gpu["figures"] = [summarised(gpu, it) for report in reports for it in report.get("figures", ())]
    for status in ("passed", "unsupported"):
        gpu[status] = [report[status] for report in reports if status in report]
    where = f"GPU {index}" + (f" ({gpu['name']})" if "name" in gpu else "")
    findings.extend(filter(None, [failure_finding(where, merged, stopped)]))
    findings.extend(health_findings(where, gpu))
    return gpu
