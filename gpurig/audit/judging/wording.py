"""How findings name files."""

import posixpath
from collections.abc import Sequence

from gpurig.findings.messages import listed


def some(items: Sequence[str], most: int = 3) -> str:
    more = len(items) - most
    return listed([*items[:most], f"{more} more"] if more > 1 else items)


def some_files(paths: Sequence[str]) -> str:
    """The first in full, and the rest by name."""
    return some([paths[0], *map(posixpath.basename, paths[1:])])
