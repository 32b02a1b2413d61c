"""Judges what torch and TVM did when they were loaded. Does no I/O."""

from collections.abc import Iterator

from gpurig.compat.cards import code_in_flags, has_code_for
from gpurig.compat.nearest import newest_stack
from gpurig.compat.parsing import read_version
from gpurig.compat.stack import Stack
from gpurig.doctor.causes import cause_finding
from gpurig.doctor.commands import misfits, torch_command
from gpurig.doctor.live.survey import Loaded, Machine
from gpurig.doctor.logs.diagnose import explained
from gpurig.findings import Finding
from gpurig.versions import BuildVersion, numbers, series, tagged

# The tables say why a step failed. They do not overrule one that worked.
_CODES_BY_STEP = {
    "numpy": ("numpy-abi",),
    "torchvision": ("torchvision-mismatch",),
    "kernel": ("driver-too-old", "gpu-too-new", "gpu-too-old"),
}


def torch_findings(machine: Machine, torch: Loaded) -> list[Finding]:
    facts = torch.facts
    if "torch" not in facts:
        return _failure("torch", torch, "torch_error")
    stack, findings = _stack(machine, torch), []
    if not facts["torch_cuda"]:
        findings.append(_cpu_only(machine, facts["torch"]))
    by_tables = misfits(stack, machine.get("distribution"))
    for step, codes in _CODES_BY_STEP.items():
        known = [misfit for misfit in by_tables if misfit.code in codes]
        if step == "kernel" and facts["torch_cuda"] and not facts.get("kernels_ran"):
            known = _by_own_code(stack, facts.get("torch_code", ""), known)
            findings += known
        if error := facts.get(f"{step}_error"):
            findings += known or _error(f"torch's {step} check", error)
    if not findings:
        findings += _failure("torch", torch, "torch_error")
    return [*findings, *_toolkit_findings(machine, torch)]


def _stack(machine: Machine, torch: Loaded) -> Stack:
    facts = torch.facts
    version = read_version("torch", facts["torch"])
    cuda = read_version("cuda", facts["torch_cuda"] or "")
    if version and cuda and "+" not in version:
        version = tagged(version, cuda)
    return Stack(
        gpus=machine.gpus,
        driver=machine.driver,
        cuda=cuda if not version or BuildVersion.of(version).unofficial else None,
        python=read_version("python", facts["python"]),
        torch=version if cuda or not version else BuildVersion.of(version).release,
        torchvision=read_version("torchvision", facts.get("torchvision", "")),
        numpy=read_version("numpy", facts.get("numpy", "")),
    )


def _by_own_code(stack: Stack, flags: str, by_tables: list[Finding]) -> list[Finding]:
    """A build's own list of architectures is believed before the tables."""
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
    return [*by_tables, cause_finding(code, f"torch has code for {flags}, and none for {card}.")]


def _cpu_only(machine: Machine, version: str) -> Finding:
    stack = newest_stack(machine.gpus, None, machine.driver) if machine.gpus else None
    command = torch_command(stack) if stack else None
    remedy = (
        f"On Python {stack.python} or a little earlier, run {command}."
        if stack and command
        else None
    )
    return cause_finding("torch-cpu-only", f"torch {version} is a build without CUDA.", remedy)


def _toolkit_findings(machine: Machine, torch: Loaded) -> Iterator[Finding]:
    nvcc, own = read_version("cuda", machine.get("nvcc") or ""), torch.facts["torch_cuda"]
    if nvcc and own and numbers(nvcc)[0] != numbers(series(own))[0]:
        problem = f"nvcc is CUDA {nvcc} and torch is for {own}, so extensions will not build."
        yield cause_finding("toolkit-torch-mismatch", problem, severity="warning")


def tvm_findings(tvm: Loaded, has_driver: bool) -> list[Finding]:
    facts = tvm.facts
    if "tvm_cuda" not in facts:
        return _failure("TVM", tvm, "tvm_error")
    findings = []
    # Its CUDA runtime loads only where the driver does.
    if has_driver and not facts["tvm_cuda"]:
        problem = f"TVM {facts['tvm']} has no CUDA runtime here, and runs on the CPU only."
        findings.append(cause_finding("tvm-without-cuda", problem, severity="warning"))
    if not facts["relay"]:
        findings.append(
            cause_finding("tvm-relay-missing", f"TVM {facts['tvm']} has no Relay.", severity="note")
        )
    return findings


def _failure(name: str, run: Loaded, key: str) -> list[Finding]:
    """Nothing, if it is merely not installed."""
    if key in run.facts:
        return _error(f"Loading {name}", run.facts[key])
    return _error(f"Loading {name}", run.stopped) if run.stopped else []


def _error(doing: str, output: str) -> list[Finding]:
    last_line = output.strip().splitlines()[-1]
    remedy = "Install it again, or compare with an image from `gpurig build-image`."
    return explained(doing, output) or [
        cause_finding("framework-failed", f"{doing} failed: {last_line}", remedy)
    ]
