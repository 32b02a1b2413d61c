"""The facts that the audit keeps about each file that it has read."""

from dataclasses import dataclass
from typing import Literal, NamedTuple


class Code(NamedTuple):
    """One entry of a fatbin: machine code (SASS) or PTX, for one compute capability."""

    kind: Literal["sass", "ptx"]
    sm: int
    # The suffix "a" limits the code to exactly that chip, and "f" to the chip's family.
    suffix: str = ""
    # PTX's ISA version: 65 for 6.5.
    isa: int = 0

    @property
    def name(self) -> str:
        return f"sm_{self.sm}{self.suffix}"


@dataclass(frozen=True, slots=True)
class Build:
    """A group of one file's fatbins that were all compiled for the same targets."""

    code: tuple[Code, ...]
    fatbins: int
    # The linker adds fatbins that hold no kernel. Their targets cannot stop a program.
    has_kernels: bool = True


@dataclass(frozen=True, slots=True)
class Binary:
    """What an ELF file tells the dynamic loader, and the GPU code that it holds."""

    size: int
    machine: str = ""
    is_program: bool = False
    soname: str | None = None
    needed: tuple[str, ...] = ()
    rpath: tuple[str, ...] = ()
    runpath: tuple[str, ...] = ()
    wants_executable_stack: bool = False
    builds: tuple[Build, ...] = ()
    # The CUDA release that compiled the file's kernels.
    cuda: str | None = None
    # The version of glibc, if this file is libc.so.6.
    glibc: str | None = None
    # The reason why the file could not be read to the end, if it is damaged.
    damage: str | None = None

    def targets(self, kind: Literal["sass", "ptx"]) -> list[str]:
        """Return the names of the targets that have this kind of code, from the oldest."""
        found = {(it.sm, it.name) for build in self.builds for it in build.code if it.kind == kind}
        return [name for _, name in sorted(found)]

    @property
    def kernel_fatbins(self) -> int:
        """The number of fatbins that hold at least one kernel."""
        return sum(build.fatbins for build in self.builds if build.has_kernels)


class Member(NamedTuple):
    """One entry of a layer, folder or wheel.

    The kind "outside" marks a name that climbs out of its archive, and "unreadable" a file that
    this user may not read.
    """

    path: str
    kind: Literal["dir", "file", "symlink", "hardlink", "outside", "unreadable"]
    # A link's target, or the content of one of the loader's settings files.
    text: str = ""
    binary: Binary | None = None


class Malformed(Exception):
    """A binary is damaged. The message completes the sentence "The file is damaged: "."""
