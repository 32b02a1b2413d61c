"""What is kept of a file once it has been read."""

from dataclasses import dataclass
from typing import Literal, NamedTuple


class Code(NamedTuple):
    """One entry of a fatbin."""

    kind: Literal["sass", "ptx"]
    sm: int
    # "a" is for that chip alone, and "f" for its family.
    suffix: str = ""
    # PTX's ISA version: 65 for 6.5.
    isa: int = 0

    @property
    def name(self) -> str:
        return f"sm_{self.sm}{self.suffix}"


@dataclass(frozen=True, slots=True)
class Build:
    """The fatbins of a file that were compiled for the same targets."""

    code: tuple[Code, ...]
    fatbins: int
    # The linker adds fatbins that hold no kernel, and so never stop a program.
    has_kernels: bool = True


@dataclass(frozen=True, slots=True)
class Binary:
    size: int
    machine: str = ""
    is_program: bool = False
    soname: str | None = None
    needed: tuple[str, ...] = ()
    rpath: tuple[str, ...] = ()
    runpath: tuple[str, ...] = ()
    wants_executable_stack: bool = False
    builds: tuple[Build, ...] = ()
    # The release that compiled its kernels.
    cuda: str | None = None
    # Only in libc itself.
    glibc: str | None = None
    # Why it could not be read to the end.
    damage: str | None = None

    def targets(self, kind: Literal["sass", "ptx"]) -> list[str]:
        found = {(it.sm, it.name) for build in self.builds for it in build.code if it.kind == kind}
        return [name for _, name in sorted(found)]

    @property
    def kernel_fatbins(self) -> int:
        return sum(build.fatbins for build in self.builds if build.has_kernels)


class Member(NamedTuple):
    """One entry of a layer, folder or wheel."""

    path: str
    kind: Literal["dir", "file", "symlink", "hardlink", "outside", "unreadable"]
    # A link's target, or the content of one of the loader's settings files.
    text: str = ""
    binary: Binary | None = None


class Malformed(Exception):
    """Its text completes "The file is damaged: "."""
