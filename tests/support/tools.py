"""Programs that the tests need, installed from conda-forge on first use. That needs no root."""

import asyncio
import sys
from functools import cache
from pathlib import Path

import pytest
import rattler

from gpurig.lock.mirrors import conda_channel
from gpurig.store.cache import file_lock

TOOLS = Path(sys.prefix) / "test-tools"
PACKAGES = [
    "actionlint ==1.7.12",
    "gnupg 2.5.*",
    "libfaketime ==0.9.8",
    "openssh ==10.5p1",
    "python 3.14.*",
    "shellcheck ==0.11.0",
    "skopeo ==1.22.0",
]
# Read now, before a test points gpurig at a stand-in.
CHANNEL = conda_channel("conda-forge")
# False in the quick tier, which uses no network.
may_download = True


def tools_prefix():
    return installed("env", *PACKAGES)


def oldest_python():
    """The oldest that the probe runs on."""
    return installed("python3.6", "python 3.6.*") / "bin/python"


@cache
def installed(name, *packages):
    if not may_download:
        pytest.skip("needs a program from conda-forge, so it runs in `invoke test`")
    marker = TOOLS / f"{name}.installed"
    TOOLS.mkdir(exist_ok=True)
    with file_lock(TOOLS / "installing.lock"):  # The tests run in two processes.
        if not marker.exists() or marker.read_text() != str(packages):
            asyncio.run(install(packages, TOOLS / name, TOOLS / "cache"))
            marker.write_text(str(packages))
    return TOOLS / name


def tool(name):
    return str(tools_prefix() / "bin" / name)


async def install(packages, prefix, cache_dir):
    records = await rattler.solve(
        [rattler.Channel(CHANNEL)],
        packages,
        gateway=rattler.Gateway(cache_dir=cache_dir / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, prefix, cache_dir=cache_dir / "packages", show_progress=False)
