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
_KILLED = (137, -9)
_USERS_MODULE = "users_own"


def take_inventory(prober: Prober) -> dict[str, Any]:
    said = prober.run("trial", [], _INVENTORY_SECONDS)
    if reason := said.merged.get("error") or said.stopped:
        problem = f"The target's frameworks did not load: {reason}"
        raise Faulty.of("framework-failed", problem, "Run `gpurig doctor` on it.")
    return said.merged


def lacking(job: Job, inventory: dict[str, Any]) -> list[str]:
    return [package for package in job.workload.needs if package not in inventory]


def require_runnable(jobs: Sequence[Job], inventory: dict[str, Any], gpus: int, file: str) -> None:
    """What only the target can say about a config."""
    problems = {
        Finding("bad-config", "error", problem, remedy, file, job.line): None
        for job in jobs
        for problem, remedy in _objections(job, inventory, gpus)
    }
    if problems:
        raise BadInput(*problems)


def _objections(job: Job, inventory: dict[str, Any], gpus: int) -> Iterator[tuple[str, str]]:
    case = job.case
    if case.device != CPU and int(case.device.partition(":")[2]) >= gpus:
        yield f"The target has no {case.device}.", f"Its GPUs are gpu:0 to gpu:{gpus - 1}."
    if absent := lacking(job, inventory):
        yield f"{case.workload} needs {' and '.join(absent)}.", "Add that to the target."
    elif job.workload.source is None:
        asked = {"networks": filter(None, [case.network]), "passes": case.options.get("passes", ())}
        for kind, names in asked.items():
            for name in (name for name in names if name not in inventory.get(kind, ())):
                guess = closest(name, inventory.get(kind, ()))
                remedy = f"Did you mean {guess}?" if guess else "Correct its name."
                yield f"{name!r} is not among the target's {kind}.", remedy


def run_job(prober: Prober, job: Job) -> CaseResult:
    source = job.workload.source
    asked = {
        "module": job.workload.name if source is None else _USERS_MODULE,
        "case": vars(job.case) | {"device": job.case.device.replace("gpu", "cuda")},
        "warmup": job.warmup,
        "repeats": job.repeats,
    }
    files = {} if source is None else {f"workloads/{_USERS_MODULE}.py": source}
    said = prober.run("trial", [json.dumps(asked)], job.timeout, files)
    facts = said.merged
    if "status" not in facts:
        status = "out-of-memory" if said.status in _KILLED else "failed"
        facts = {"status": status, "error": said.stopped or "it ended without a result"}
    return CaseResult(job.case, **facts)


def probe_outcomes(probe: dict[str, Any]) -> Iterator[CaseResult]:
    for gpu in probe["gpus"]:
        for figure in gpu["figures"]:
            shares = {name: figure.get(name) for name in ("share", "share_at_clock")}
            details = {name: f"{share:.0%}" for name, share in shares.items() if share}
            case = Case("probe", f"gpu:{gpu['index']}", figure["name"])
            yield CaseResult(case, "ok", figure["unit"], figure["samples"], details)
