"""Gives the command that installs the driver which `gpurig provision` would choose."""

from collections.abc import Mapping
from typing import Any

from gpurig.compat.drivers import choose_driver, driver_offers, first_branch
from gpurig.compat.stack import Stack, driver_range

# The release that is assumed when only the distribution's name is known.
_USUAL_RELEASES = {"debian": "debian-12", "ubuntu": "ubuntu-24.04"}
# The branch to suggest, at the least, where the table has no packages to name.
_USUAL_BRANCH = 580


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
    package = "nvidia-open" if is_open else "cuda-drivers"
    return f"the package `{package}-{branch}` from NVIDIA's repository for {name}"


def _debian_command(offer: Mapping[str, Any]) -> str:
    pin = f"sudo apt-get install {offer['pinning']} && " if offer["pinning"] else ""
    return f"`{pin}sudo apt-get install linux-headers-$(uname -r) {' '.join(offer['packages'])}`"
