"""Turns a change of versions into the commands that make it."""

from gpurig.compat.check import check
from gpurig.compat.parsing import with_flags
from gpurig.compat.releases import needs_numpy_1, paired_torchvision
from gpurig.compat.stack import Stack
from gpurig.doctor.drivers import driver_command
from gpurig.findings import Finding

_TORCH_INDEX = "https://download.pytorch.org/whl"


def torch_command(stack: Stack) -> str | None:
    """Installs the stack's torch, with its torchvision."""
    build = stack.torch_build
    if build is None:
        return None
    pair = stack.torchvision_release or paired_torchvision(build.release)
    pins = {"torch": build.release} | ({"torchvision": pair.version} if pair else {})
    if build.on_pypi:
        source, tag = "", ""
    else:
        variant = f"cu{build.cuda.replace('.', '')}"
        source, tag = f" --extra-index-url {_TORCH_INDEX}/{variant}", f"+{variant}"
    packages = " ".join(f"{name}=={version}{tag}" for name, version in pins.items())
    numpy = ' "numpy<2"' if needs_numpy_1(build.release) else ""
    return f"`pip install --force-reinstall {packages}{numpy}{source}`"


def misfits(stack: Stack, distribution: str | None = None) -> list[Finding]:
    """`check`'s errors, each with the commands for its fix."""
    errors = [finding for finding in check(stack) if finding.severity == "error"]
    if not errors or not errors[0].fix:
        return errors
    fix = errors[0].fix
    versions = {part: str(value) for part, value in fix.items() if part != "gpu"}
    fixed = with_flags(stack, fix.get("gpu", ()), versions)
    steps = []
    if "driver" in fix:
        steps.append(f"Install {driver_command(fixed, distribution)}, and reboot.")
    if "python" in fix:
        steps.append(f"Run `conda create -n gpu python={fixed.python}`, and activate it.")
    if {"torch", "torchvision", "cuda"} & {*fix} and (command := torch_command(fixed)):
        steps.append(f"Run {command}.")
    if "numpy" in fix:
        steps.append('Run `pip install "numpy<2"`.')
    if "gcc" in fix:
        steps.append(f"Run {gcc_command(str(fixed.gcc))}.")
    remedy = " ".join([errors[0].remedy, *steps])
    return [
        Finding(it.code, "error", _without_symptom(it.problem), remedy, fix=fix) for it in errors
    ]


def gcc_command(gcc: str) -> str:
    return (
        f"`conda install -c conda-forge gxx_linux-64={gcc}` (or `sudo apt-get install g++-{gcc}`), "
        "and give that compiler to nvcc with -ccbin, or to a build with CC and CXX"
    )


def _without_symptom(problem: str) -> str:
    return problem.partition(" You would see")[0]
