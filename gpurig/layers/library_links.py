"""Replaces the toolkit's copy of a big library with a link, where a wheel has the library too.

The wheel's copy is the one that stays, since the framework was built and tested with it.
"""

import posixpath
import re
import zipfile
from collections.abc import Iterable, Iterator, Sequence

from gpurig.image.entries import Entry, symlink
from gpurig.layers.environment import CUDA_LIBRARIES
from gpurig.lock.model import Wheel
from gpurig.store.store import Store
from gpurig.versions import numbers

_LIBRARY = re.compile(rf"{CUDA_LIBRARIES.lstrip('/')}/(lib\w+\.so\.)(([0-9]+)[0-9.]*)")


def linked_to_wheels(
    toolkit: Iterable[Entry], wheels: Sequence[Wheel], site_packages: str, store: Store
) -> Iterator[Entry]:
    """Yield the toolkit's entries, with links into the `wheels` that lie in `site_packages`."""
    copies: dict[str, tuple[Wheel, str]] = {}
    for wheel in wheels:
        with zipfile.ZipFile(store.path(wheel)) as archive:
            copies |= {posixpath.basename(it): (wheel, it) for it in archive.namelist()}
    # cuSOLVER loads the other libraries. If the toolkit's stays, none of them may become older.
    has_solver = any("cusolver" in it.name for it in wheels)
    for entry in toolkit:
        name = _LIBRARY.fullmatch(entry.path) if entry.kind == "file" else None
        if name and (copy := copies.get(name[1] + name[3])):
            wheel, member = copy
            if has_solver or numbers(wheel.version) >= numbers(name[2]):
                entry = symlink(entry.path, f"{site_packages}/{member}")
        yield entry
