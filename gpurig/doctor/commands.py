"""Turns a fix, which is a change of versions, into the shell commands that apply it."""

from gpurig.compat.check import check
from gpurig.compat.nearest import newest_stack
from gpurig.compat.parsing import with_flags
from gpurig.compat.stack import Selection, Stack
from gpurig.doctor.drivers import driver_command
from gpurig.findings import Finding
from gpurig.frameworks.base import Framework


def install_command(chosen: Selection) -> str | None:
    """Return the pip command that installs the selected build and its companion, if it exists."""
    build, framework, index = chosen.build, chosen.framework, chosen.catalog.index
    if build is None:
        return None
    pins = {framework.package.distribution: build.release}
    if framework.companion and (pair := chosen.companion or chosen.catalog.paired(build.release)):
        pins[framework.companion.distribution] = pair.version
    source, tag = "", ""
    if index and not build.on_pypi:
        variant = f"cu{build.cuda.replace('.', '')}"
        source, tag = f" --extra-index-url {index.url}/{variant}", f"+{variant}"
    packages = " ".join(f"{name}=={version}{tag}" for name, version in pins.items())
    numpy = ' "numpy<2"' if framework.needs_numpy_1(build.release) else ""
    return f"`pip install --force-reinstall {packages}{numpy}{source}`"


def newest_install(
    framework: Framework, gpus: tuple[str, ...], driver: str | None
) -> tuple[str, str] | None:
    """Return the Python and the pip command for a framework's newest build that suits a machine."""
    stack = newest_stack(gpus, None, driver, framework)
    command = install_command(stack.selection(framework)) if stack else None
    return (str(stack.python), command) if stack and command else None


def misfits(stack: Stack, distribution: str | None = None) -> list[Finding]:
    """Return the errors that `check` finds, with the commands for the fix added to each remedy."""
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
    for chosen in fixed.selections:
        if {chosen.key, chosen.companion_key, "cuda"} & {*fix} and (
            command := install_command(chosen)
        ):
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
    """Return the instructions for installing this version of gcc and compiling with it."""
    return (
        f"`conda install -c conda-forge gxx_linux-64={gcc}` (or `sudo apt-get install g++-{gcc}`), "
        "and give that compiler to nvcc with -ccbin, or to a build with CC and CXX"
    )


def _without_symptom(problem: str) -> str:
    """Drop the error message that `check` predicts, since a user of `doctor` has the real one."""
    return problem.partition(" You would see")[0]
