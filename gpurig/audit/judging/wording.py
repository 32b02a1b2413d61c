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


def printable(text: str) -> str:
    """A name in someone else's image must not steer the terminal."""
    return "".join(it if it.isprintable() else ascii(it)[1:-1] for it in text)
