"""Runs a benchmark on a target, saves it, and compares it with an earlier one."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from gpurig.bench import exports
from gpurig.bench.cases import CPU, Case, CaseResult, Run
from gpurig.bench.compare import comparison
from gpurig.bench.config import QUICK, Job
from gpurig.bench.database import FILE_NAME, open_database
from gpurig.findings import BadInput, Faulty, Finding, Severity, has_errors
from gpurig.lock.file import lock_bytes
from gpurig.probe.judge import NO_GPU
from gpurig.progress import Progress
from gpurig.spec.problems import closest
from gpurig.store.cache import atomic_write
from gpurig.target.prober import Prober
from gpurig.verify.suite import carried_lock

# The finding's code and severity for each way in which a case can fail to finish.
_UNFINISHED: dict[str, tuple[str, Severity]] = {
    "failed": ("trial-failed", "error"),
    "out-of-memory": ("out-of-memory", "warning"),
    "skipped": ("trial-skipped", "warning"),
}

_INVENTORY_SECONDS = 180
# The statuses after SIGKILL, which is what the kernel sends when memory runs out.
_KILLED = (137, -9)
_USERS_MODULE = "users_own"
REPORTS = ("results.json", "results.csv", "report.html")


@dataclass(frozen=True)
class Benchmark:
    """The jobs of a config, the folder for their results, and any run to compare them with."""

    config: Path
    jobs: Sequence[Job]
    folder: Path
    earlier: Run | None


def earlier_run(path: Path) -> Run:
    """Return the last finished run in a folder of results or in a database file."""
    with open_database(path / FILE_NAME if path.is_dir() else path, writing=False) as database:
        if run := database.last_run():
            return run
    raise BadInput.of(
        "bad-results", f"{path} holds no finished run.", "Run bench to its end first."
    )


def run_benchmark(
    benchmark: Benchmark, prober: Prober, name: str, progress: Progress
) -> tuple[Run, list[Finding]]:
    """Probe the GPUs, time each job, and write the reports. `name` describes the target."""
    on_gpu = any(job.case.device != CPU for job in benchmark.jobs)
    if on_gpu and prober.target.why_no_gpu:
        raise _no_gpu(f"{prober.target.why_no_gpu}.")
    inventory, jobs = take_inventory(prober), benchmark.jobs
    findings: list[Finding] = []
    if benchmark.config == QUICK:
        jobs, findings = _runnable_jobs(jobs, inventory)
    findings += _load_failures(jobs, inventory)
    probe = _run_probe(prober, "smoke") if on_gpu else {"gpus": [], "findings": []}
    require_runnable(jobs, inventory, len(probe["gpus"]), str(benchmark.config))
    if on_gpu:
        progress.say("Measuring the GPUs")
        probe = _run_probe(prober, "full")
    elif not jobs:
        raise Faulty.of(
            "nothing-run", "The target has no framework.", "Give --config your own workload."
        )
    findings += [Finding(**it) for it in probe["findings"]]

    lock = carried_lock(prober.target)
    run = Run(
        started=datetime.now(UTC).isoformat(timespec="seconds"),
        target=name,
        lock_sha256=hashlib.sha256(lock_bytes(lock)).hexdigest() if lock else None,
        hardware=_hardware(inventory, probe),
        outcomes=list(probe_results(probe)),
    )
    benchmark.folder.mkdir(parents=True, exist_ok=True)
    with open_database(benchmark.folder / FILE_NAME, writing=True) as database:
        number = database.start(run)
        for result in run.outcomes:
            database.add(number, result)
        for place, job in enumerate(jobs, start=1):
            progress.say(f"[{place}/{len(jobs)}] {job.case.label}")
            run.outcomes.append(run_job(prober, job))
            database.add(number, run.outcomes[-1])
        database.finish(number)
    findings += [_failure_finding(it) for it in run.outcomes if it.status != "ok"]
    findings += comparison(benchmark.earlier, run) if benchmark.earlier else []
    _export(run, benchmark, findings)
    return run, findings


def _no_gpu(reason: str) -> Faulty:
    remedy = "`gpurig doctor` says why. For figures from the CPU, ask for them with --device cpu."
    return Faulty.of(NO_GPU, f"There is no GPU to run on: {reason}", remedy)


def _run_probe(prober: Prober, tier: str) -> dict[str, Any]:
    """Return the probe's report, or raise Faulty if there is no GPU or one has a fault."""
    probe = prober.examine(tier)
    findings = [Finding(**it) for it in probe["findings"]]
    if findings and findings[0].code == NO_GPU:
        raise _no_gpu(findings[0].problem)
    if has_errors(findings):  # Figures from a faulty card would mislead.
        raise Faulty(*findings)
    return probe


def _runnable_jobs(
    jobs: Sequence[Job], inventory: dict[str, Any]
) -> tuple[list[Job], list[Finding]]:
    """Return the jobs whose packages the target has, and a note for each workload left out."""
    absent = {job.workload.name: missing_packages(job, inventory) for job in jobs}
    # Few targets have every framework, so only a workload that lacks a part of its needs is noted.
    partly = {job.workload.name for job in jobs if inventory.keys() & set(job.workload.needs)}
    notes = [
        Finding("left-out", "note", f"{name} needs {' and '.join(it)}.", "It was left out.")
        for name, it in absent.items()
        if it and name in partly
    ]
    return [job for job in jobs if not absent[job.workload.name]], notes


def _load_failures(jobs: Sequence[Job], inventory: dict[str, Any]) -> list[Finding]:
    """Warn of each framework that did not load. Raise Faulty if the benchmark cannot do without."""
    needed = {package for job in jobs for package in job.workload.needs}
    failures = {
        name: Finding(
            "framework-failed",
            "warning",
            f"{name} did not load: {said}",
            "Run `gpurig doctor` on the target.",
        )
        for name, said in inventory.get("failed", {}).items()
    }
    if fatal := [it for name, it in failures.items() if name in needed or not jobs]:
        raise Faulty(*(replace(it, severity="error") for it in fatal))
    return list(failures.values())


def _hardware(inventory: dict[str, Any], probe: dict[str, Any]) -> dict[str, Any]:
    found = {
        name: it
        for name, it in inventory.items()
        if not name.endswith(("networks", "passes", "failed"))
    }
    gpus = [{name: it for name, it in gpu.items() if name != "figures"} for gpu in probe["gpus"]]
    return (
        found
        | {name: probe[name] for name in ("cuda", "host_memory") if name in probe}
        | {"gpus": gpus}
    )


def _failure_finding(result: CaseResult) -> Finding:
    code, severity = _UNFINISHED[result.status]
    problem = f"{result.case.label}: {result.error}"
    return Finding(code, severity, problem, "The other cases went on.")


def _export(run: Run, benchmark: Benchmark, findings: Sequence[Finding]) -> None:
    from gpurig.bench.page import as_page  # Imported late, because matplotlib is slow to load.

    as_json = json.dumps(exports.as_data(run), indent=2) + "\n"
    texts = (as_json, exports.as_csv(run), as_page(run, benchmark.earlier, findings))
    for name, text in zip(REPORTS, texts, strict=True):
        with atomic_write(benchmark.folder / name) as file:
            file.write(text.encode(errors="replace"))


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
            known = inventory.get(f"{job.workload.needs[0]}_{kind}") or inventory.get(kind, ())
            for name in (name for name in names if name not in known):
                guess = closest(name, known)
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
    result = CaseResult(job.case, **facts)
    # An error can quote a file's name, whose bytes need not be UTF-8.
    error = result.error and result.error.encode(errors="backslashreplace").decode()
    return replace(result, error=error)


def probe_results(probe: dict[str, Any]) -> Iterator[CaseResult]:
    """Yield the probe's measurements as the results of a workload named probe."""
    for gpu in probe["gpus"]:
        for figure in gpu["figures"]:
            shares = {name: figure.get(name) for name in ("share", "share_at_clock")}
            details = {name: f"{share:.0%}" for name, share in shares.items() if share}
            case = Case("probe", f"gpu:{gpu['index']}", figure["name"])
            yield CaseResult(case, "ok", figure["unit"], figure["samples"], details)
