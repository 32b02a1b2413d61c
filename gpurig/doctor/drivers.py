"""The command that installs a suitable driver."""

from gpurig.compat.stack import Stack
from gpurig.versions import numbers

# Debian 12 packages these two branches, and no later one.
_DEBIAN_DRIVERS = {470: "nvidia-tesla-470-driver", 535: "nvidia-driver"}
_LAST_CURRENT = 580
_FIRST_OPEN_ONLY = 100


def driver_command(stack: Stack, distribution: str | None) -> str:
    """Installs a branch that supports the stack's cards, and is no older than its driver."""
    needed = max([numbers(stack.driver or "0")[0], *(card.first_listed for card in stack.cards)])
    last = min((card.last_driver for card in stack.cards if card.last_driver), default=None)
    branch = last or max(needed, _LAST_CURRENT)
    is_open = any(card.capability >= _FIRST_OPEN_ONLY for card in stack.cards)
    ubuntu = f"`sudo apt-get install nvidia-driver-{branch}{'-open' if is_open else ''}`"
    fitting = [name for has, name in _DEBIAN_DRIVERS.items() if needed <= has <= branch]
    debian = f"`sudo apt-get install linux-headers-$(uname -r) {''.join(fitting[-1:])}`"
    if distribution == "ubuntu":
        return ubuntu
    if distribution == "debian" and fitting:
        return f"{debian}, from non-free"
    if distribution:
        package = "nvidia-open" if is_open else "cuda-drivers"
        return f"the package `{package}-{branch}` from NVIDIA's repository for {distribution}"
    return f"{ubuntu} on Ubuntu" + (f", or {debian} on Debian 12" if fitting else "")
