"""The functions that were written for particular sources of the toolkit."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from gpurig.image.entries import Entry
from gpurig.layers.toolkit import unpacked_toolkit_entries
from gpurig.lock.model import Deb
from gpurig.store.store import Store
from gpurig.toolkits import INSTALLERS, TOOLKITS, debian, runfile
from gpurig.toolkits.base import PublishedInstaller

INSTALLER_KINDS = tuple(INSTALLERS)
DEBIAN_TOOLKIT_PARTS = debian.SOURCE.names
DEBIAN_TOOLKIT = debian.SOURCE.names[0]
RUNFILE_TOOLS = runfile.SOURCE.tools


def toolkit_sources() -> list[str]:
    return list(TOOLKITS)


def installer_versions(kind: str) -> list[str]:
    return [it.version for it in INSTALLERS[kind].published()]


def published_installer(kind: str, cuda: str) -> PublishedInstaller | None:
    return INSTALLERS[kind].find(cuda)


def debian_toolkit_entries(
    debs: Sequence[Deb], version: str, store: Store, work: Path
) -> Iterator[Entry]:
    return unpacked_toolkit_entries(debian.SOURCE, debs, version, store, work)
