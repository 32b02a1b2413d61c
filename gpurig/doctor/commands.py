"""The shell commands that apply a fix: they install a driver, a framework or a compiler."""

import shlex
from collections.abc import Mapping
from typing import Any

from gpurig.compat.check import check
from gpurig.compat.drivers import choose_driver, driver_offers, first_branch
from gpurig.compat.nearest import newest_stack
from gpurig.compat.parsing import with_flags
from gpurig.compat.stack import Selection, Stack, driver_range
from gpurig.findings import Finding
from gpurig.frameworks.base import Framework

# The release that is assumed when only the distribution's name is known.
_USUAL_RELEASES = {"debian": "debian-12", "ubuntu": "ubuntu-24.04"}
# The branch to suggest, at the least, where the table has no packages to name.
_USUAL_BRANCH = 580
_IN_NVIDIAS_REPOSITORY = ("debian", "rhel", "fedora", "amzn", "azl", "sles", "opensuse", "kylin")


def install_command(chosen: Selection) -> str | None:
    """Return the pip command that installs the selected build and its companion, if it exists."""
    build, framework, index = chosen.build, chosen.framework, chosen.catalog.index
    if build is None or not build.has_wheel:
        return None
    if not chosen.catalog.bundles_cuda:
        wanted = [*framework.wheels(build.release, build), *framework.constraints(build.release)]
        listed = shlex.join(
            it for it in wanted if "==" in it or it.startswith(("numpy", "protobuf"))
        )
        cudnn = f" and cuDNN {build.cudnn}" if build.cudnn else ""
        return f"`pip install {listed}`, beside CUDA {build.cuda}{cudnn}" if build.on_pypi else None
    pins = {framework.package.distribution: build.release}
    if framework.companion and (pair := chosen.companion or chosen.catalog.paired(build.release)):
        pins[framework.companion.distribution] = pair.version
    source, tag = "", ""
    if index and not build.on_pypi:
        variant = f"cu{build.cuda.replace('.', '')}"
        source, tag = (
            f" --extra-index-url {index.url}/{index.folder(build.release, variant)}",
            f"+{variant}",
        )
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


def driver_command(stack: Stack, distribution: str | None) -> str:
    """Returns the words that follow "Install", for a driver no older than the stack's.

    `distribution` is a name such as debian, or a release such as debian-13. If it is None, the
    text covers both Ubuntu and Debian 12.
    """
    lowest, last = driver_range(stack)
    first = first_branch([stack.driver, lowest, *(it.first_listed for it in stack.cards)], last)
    modules = [card.kernel_module for card in stack.cards]

    def offer_of(system: str) -> dict[str, Any] | None:
        offers = driver_offers(_USUAL_RELEASES.get(system, system))
        return choose_driver(offers, first, last, modules)

    name, offer = (distribution or "ubuntu").partition("-")[0], offer_of(distribution or "ubuntu")
    branch, is_open = last or max(first, _USUAL_BRANCH), "open" in modules
    if name == "ubuntu":
        packages = offer["packages"] if offer else [f"nvidia-driver-{branch}{'-open' * is_open}"]
        command = f"`sudo apt-get install {' '.join(packages)}`"
        if distribution:
            return command
        debian = offer_of("debian")
        if debian and not debian["repository"]:
            return f"{command} on Ubuntu, or {_debian_command(debian)} on Debian 12"
        return f"{command} on Ubuntu"
    if offer:
        source = offer["repository"] and f"NVIDIA's repository for {offer['repository']}"
        return f"{_debian_command(offer)}, from {source or 'non-free'}"
    if last and driver_offers(_USUAL_RELEASES.get(name, name)):
        return f"a driver of branch {last} (gpurig knows no package of it for {distribution})"
    if name not in _IN_NVIDIAS_REPOSITORY:
        module = " with the open kernel module" * is_open
        return f"{name}'s own package of driver {branch}{' or later' * (not last)}{module}"
    package = "nvidia-open" if is_open else "cuda-drivers"
    return f"the package `{package}-{branch}` from NVIDIA's repository for {name}"


def _debian_command(offer: Mapping[str, Any]) -> str:
    pin = f"sudo apt-get install {offer['pinning']} && " if offer["pinning"] else ""
    return f"`{pin}sudo apt-get install linux-headers-$(uname -r) {' '.join(offer['packages'])}`"
