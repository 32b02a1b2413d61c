"""Runs a config's cases on a target, each in a process of its own."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from gpurig.bench.cases import CPU, Case, CaseResult
from gpurig.bench.config import Job
from gpurig.findings import BadInput, Faulty, Finding
from gpurig.spec.problems import closest
from gpurig.target.prober import Prober

_INVENTORY_SECONDS = 180
# The statuses after SIGKILL, which is what the kernel sends when memory runs out.
_KILLED = (137, -9)
_USERS_MODULE = "users_own"


def take_inventory(prober: Prober) -> dict[str, Any]:
    """Return the target's hardware, frameworks' versions, networks and compiler passes."""
    output = prober.run("trial", [], _INVENTORY_SECONDS)
    if reason := output.merged.get("error") or output.stopped:
        problem = f"The target's frameworks did not load: {reason}"
        raise Faulty.of("framework-failed", problem, "Run `gpurig doctor` on it.")
    return output.merged


def missing_packages(job: Job, inventory: dict[str, Any]) -> list[str]:
    return [package for package in job.workload.needs if package not in inventory]


def require_runnable(jobs: Sequence[Job], inventory: dict[str, Any], gpus: int, file: str) -> None:
    """Raise BadInput if the config names a GPU, package, network or pass that the target lacks."""
    problems = {
        Finding("bad-config", "error", problem, remedy, file, job.line): None
        for job in jobs
        for problem, remedy in _problems(job, inventory, gpus)
    }
    if problems:
        raise BadInput(*problems)


def _problems(job: Job, inventory: dict[str, Any], gpus: int) -> Iterator[tuple[str, str]]:
    """Yield a problem and its remedy for each thing that the job needs and the target lacks."""
    case = job.case
    if case.device != CPU and int(case.device.partition(":")[2]) >= gpus:
        yield f"The target has no {case.device}.", f"Its GPUs are gpu:0 to gpu:{gpus - 1}."
    if absent := missing_packages(job, inventory):
        yield f"{case.workload} needs {' and '.join(absent)}.", "Add that to the target."
    elif job.workload.source is None:
        named = {"networks": filter(None, [case.network]), "passes": case.options.get("passes", ())}
        for kind, names in named.items():
            for name in (name for name in names if name not in inventory.get(kind, ())):
                guess = closest(name, inventory.get(kind, ()))
                remedy = f"Did you mean {guess}?" if guess else "Correct its name."
                yield f"{name!r} is not among the target's {kind}.", remedy


def run_job(prober: Prober, job: Job) -> CaseResult:
    """Time one case. A crash or a timeout becomes the result's status, and does not raise."""
    source = job.workload.source
    request = {
        "module": job.workload.name if source is None else _USERS_MODULE,
        "case": vars(job.case) | {"device": job.case.device.replace("gpu", "cuda")},
        "warmup": job.warmup,
        "repeats": job.repeats,
    }
    files = {} if source is None else {f"workloads/{_USERS_MODULE}.py": source}
    output = prober.run("trial", [json.dumps(request)], job.timeout, files)
    facts = output.merged
    if "status" not in facts:
        status = "out-of-memory" if output.status in _KILLED else "failed"
        facts = {"status": status, "error": output.stopped or "it ended without a result"}
    return CaseResult(job.case, **facts)


def probe_results(probe: dict[str, Any]) -> Iterator[CaseResult]:
    """Yield the probe's measurements as the results of a workload named probe."""
    for gpu in probe["gpus"]:
        for figure in gpu["figures"]:
            shares = {name: figure.get(name) for name in ("share", "share_at_clock")}
            details = {name: f"{share:.0%}" for name, share in shares.items() if share}
            case = Case("probe", f"gpu:{gpu['index']}", figure["name"])
            yield CaseResult(case, "ok", figure["unit"], figure["samples"], details)
