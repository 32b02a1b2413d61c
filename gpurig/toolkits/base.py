"""What gpurig asks of a source of the toolkit, and the three ways in which one can arrive."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from gpurig.versions import within

# Rules that place a source's files under /usr/local/cuda. Each has a pattern for a whole path, and
# the place for it. The first match counts. A path with no match or an empty place is left out.
Moves = Sequence[tuple[str, str]]


@dataclass(frozen=True)
class CondaPackages:
    """The toolkit is solved from conda-forge, together with Python."""

    # Takes the CUDA version, and gives conda's requests.
    requests: Callable[[str], list[str]]


@dataclass(frozen=True)
class DebianPackages:
    """The toolkit is unpacked from Debian packages, whose dependencies are not followed."""

    # The version of the first is the toolkit's.
    names: tuple[str, ...]
    moves: Moves
    # Further text files, by their path within the toolkit.
    files: Mapping[str, str]


@dataclass(frozen=True)
class PublishedInstaller:
    version: str
    site: str
    path: str
    sha256: str | None


@dataclass(frozen=True)
class InstallerFile:
    """The toolkit is one download, which a script installs in the sandbox."""

    # Gives the published files, oldest first.
    published: Callable[[], Sequence[PublishedInstaller]]
    # It finds the download at /gpurig-input/installer, and the `tools` in /gpurig-input/debs.
    script: Path
    moves: Moves
    # Debian packages that the script needs. They stay out of the image.
    tools: tuple[str, ...] = ()
    # How the file starts, and what such a file is called. This tells it from an error page.
    magic: bytes = b""
    file_type: str = ""

    def find(self, cuda: str) -> PublishedInstaller | None:
        """The file for a CUDA version. A short version means its newest release."""
        return next((it for it in reversed(self.published()) if within(it.version, cuda)), None)


class Toolkit(Protocol):
    """A member is a module with these four constants."""

    @property
    def NAME(self) -> str:
        """The value of the spec's `toolkit` key."""

    @property
    def CUDA(self) -> tuple[str, str]:
        """The first and the last CUDA release that it has."""

    @property
    def HAS_NVCC(self) -> bool: ...

    @property
    def SOURCE(self) -> CondaPackages | DebianPackages | InstallerFile: ...
