"""Judges what a framework did when it was loaded in a target. Does no I/O."""

from collections.abc import Iterator

from gpurig.compat.cards import code_in_flags, has_code_for
from gpurig.compat.parsing import read_version
from gpurig.compat.stack import Stack
from gpurig.doctor.causes import cause_finding
from gpurig.doctor.commands import misfits, newest_install
from gpurig.doctor.live.survey import Loaded, Machine
from gpurig.doctor.logs.diagnose import explained
from gpurig.findings import Finding
from gpurig.findings.messages import listed
from gpurig.frameworks import CATALOGS
from gpurig.frameworks.base import Framework
from gpurig.versions import BuildVersion, numbers, series, tagged


def framework_findings(
    framework: Framework, machine: Machine, run: Loaded, has_driver: bool
) -> list[Finding]:
    """The faults of one framework. There are none if it is simply not installed."""
    if f"{framework.name}_cuda" not in run.facts:
        return _load_failure(framework, run)
    own_rules = [
        cause_finding(it.code, it.problem, it.remedy, it.severity)
        for it in framework.live_findings(run.facts, has_driver)
    ]
    if framework not in CATALOGS:
        return own_rules
    findings = list(_build_findings(framework, machine, run)) or _load_failure(framework, run)
    return [*findings, *_toolkit_findings(framework, machine, run), *own_rules]


def _build_findings(framework: Framework, machine: Machine, run: Loaded) -> Iterator[Finding]:
    """Explain each step of the script that failed. The tables never overrule one that worked."""
    facts, package, faults = run.facts, framework.package, CATALOGS[framework].faults
    stack, has_cuda = _stack(framework, machine, run), facts[f"{package.key}_cuda"]
    if not has_cuda:
        yield _cpu_only(framework, machine, facts[package.key])
    if absent := facts.get("missing_libraries"):
        problem = f"{package.label} will not find {listed(absent)}, and would run on the CPU."
        yield cause_finding("cuda-library-missing", problem)
        return
    codes_by_step = {"numpy": ["numpy-abi"]}
    if framework.companion:
        codes_by_step[framework.companion.key] = [faults.companion_release.code]
    codes_by_step["kernel"] = ["driver-too-old", "gpu-too-new", "gpu-too-old"]
    by_tables = misfits(stack, machine.distribution)
    for step, codes in codes_by_step.items():
        known = [misfit for misfit in by_tables if misfit.code in codes]
        if step == "kernel" and has_cuda and not facts.get("kernels_ran"):
            flags = facts.get(f"{package.key}_code", "")
            known = _by_reported_code(package.label, stack, flags, known)
            yield from known
        if error := facts.get(f"{step}_error"):
            yield from known or _error(f"{package.label}'s {step} check", error)


def _stack(framework: Framework, machine: Machine, run: Loaded) -> Stack:
    """The stack that the target really has, as far as this framework's script reported it."""
    facts, key = run.facts, framework.name
    version = read_version(key, facts[key])
    cuda = read_version("cuda", facts[f"{key}_cuda"] or "")
    bundles_cuda = CATALOGS[framework].bundles_cuda
    if version and cuda and "+" not in version and bundles_cuda:
        version = tagged(version, cuda)
    versions = {it.key: read_version(it.key, facts.get(it.key, "")) for it in framework.packages}
    versions[key] = version if cuda or not version else BuildVersion.of(version).release
    return Stack(
        gpus=machine.gpus,
        driver=machine.driver,
        cuda=None if bundles_cuda and version and not BuildVersion.of(version).unofficial else cuda,
        python=read_version("python", facts["python"]),
        numpy=read_version("numpy", facts.get("numpy", "")),
    ).with_versions(versions)


def _by_reported_code(
    label: str, stack: Stack, flags: str, by_tables: list[Finding]
) -> list[Finding]:
    """Correct the tables' findings with the architectures that the build itself lists."""
    sass, ptx = code_in_flags(flags)
    if not sass:
        return by_tables
    lacking = [card for card in stack.cards if not has_code_for(card.capability, sass, ())]
    if not lacking:
        return [misfit for misfit in by_tables if misfit.code.startswith("driver")]
    card = lacking[0]
    if any(it.code.startswith("gpu") for it in by_tables) or has_code_for(card.capability, (), ptx):
        return by_tables
    code = "gpu-too-old" if card.capability < min(sass) else "gpu-too-new"
    return [*by_tables, cause_finding(code, f"{label} has code for {flags}, and none for {card}.")]


def _cpu_only(framework: Framework, machine: Machine, version: str) -> Finding:
    install = newest_install(framework, machine.gpus, machine.driver) if machine.gpus else None
    fault = CATALOGS[framework].faults.cpu_only
    return cause_finding(
        fault.code,
        f"{framework.package.label} {version} is a build without CUDA.",
        f"On Python {install[0]} or a little earlier, run {install[1]}."
        if install
        else fault.remedy,
    )


def _toolkit_findings(framework: Framework, machine: Machine, run: Loaded) -> Iterator[Finding]:
    nvcc = read_version("cuda", machine.get("nvcc") or "")
    built_for, label = run.facts[f"{framework.name}_cuda"], framework.package.label
    if (
        CATALOGS[framework].bundles_cuda
        and nvcc
        and built_for
        and numbers(nvcc)[0] != numbers(series(built_for))[0]
    ):
        problem = (
            f"nvcc is CUDA {nvcc} and {label} is for {built_for}, so extensions will not build."
        )
        fault = CATALOGS[framework].faults.toolkit
        yield cause_finding(fault.code, problem, fault.remedy, severity="warning")


def _load_failure(framework: Framework, run: Loaded) -> list[Finding]:
    """The error that the framework's script raised, or the reason why it did not finish."""
    error = run.facts.get(f"{framework.name}_error") or run.stopped
    return _error(f"Loading {framework.package.label}", error) if error else []


def _error(doing: str, output: str) -> list[Finding]:
    last_line = output.strip().splitlines()[-1]
    remedy = "Install it again, or compare with an image from `gpurig build-image`."
    return explained(doing, output) or [
        cause_finding("framework-failed", f"{doing} failed: {last_line}", remedy)
    ]
