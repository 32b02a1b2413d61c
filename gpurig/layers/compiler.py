"""The compiler layer: a gcc that the toolkit's nvcc accepts, with the C library's headers."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from gpurig.image.entries import Entry, symlink
from gpurig.layers.conda import install_packages, prefix_entries
from gpurig.layers.environment import COMPILER, Layout
from gpurig.layers.toolkit_shape import HOME
from gpurig.lock.model import CondaPackage
from gpurig.store.store import Store

# nvcc looks in its own folder first, and that folder is on the PATH.
_COMMANDS = ("gcc", "g++", "cc", "c++", "ar", "ranlib")


def compiler_entries(
    packages: Sequence[CondaPackage], store: Store, work: Path, layout: Layout
) -> Iterator[Entry]:
    final = layout.moved(COMPILER)
    yield from prefix_entries(install_packages(packages, final, store, work), COMPILER)
    for name in _COMMANDS:
        yield symlink(f"{HOME}/bin/{name}", f"{final}/bin/x86_64-conda-linux-gnu-{name}")
