"""Finds libraries as ld.so would in a container."""

import fnmatch
import posixpath
import re
from collections.abc import Iterable, Iterator
from functools import cached_property

from gpurig.audit.model import Binary
from gpurig.audit.tree import Subject

_MULTIARCH = ("x86_64-linux-gnu", "aarch64-linux-gnu", "i386-linux-gnu")
_TRUSTED = (
    *(f"{lib}/{name}" for name in _MULTIARCH for lib in ("/lib", "/usr/lib")),
    *("/lib64", "/usr/lib64", "/lib", "/usr/lib"),
)
_MUSL = "/etc/ld-musl-x86_64.path"
_ORIGIN = re.compile(r"\$(?:ORIGIN\b|\{ORIGIN\})")
_LIB = re.compile(r"\$(?:LIB\b|\{LIB\})")


class Loader:
    """The search rules of the dynamic loader, applied to a subject. All results are real paths."""

    def __init__(self, subject: Subject) -> None:
        self._subject, self._tree = subject, subject.tree
        listed = re.split("[:;]", subject.environment.get("LD_LIBRARY_PATH", ""))
        self.library_path = self._existing(listed)

    def find(self, name: str, path: str, binary: Binary) -> str | None:
        """Return the library that is loaded when the file at `path` asks for `name`, or None."""
        if "/" in name:
            return self.look(posixpath.basename(name), self._expanded([_folder(name)], path))
        folders = [*self.rpath(path, binary), *self.library_path]
        folders += self._expanded(binary.runpath, path)
        return self.look(name, folders, binary.machine) or self.in_cache(name, binary.machine)

    def rpath(self, path: str, binary: Binary) -> list[str]:
        """Return a file's RPATH folders. Unlike RUNPATH, they also serve the files it loads."""
        return self._expanded(binary.rpath, path)

    def look(self, name: str, folders: Iterable[str], machine: str = "") -> str | None:
        """Return the first ELF file of that name in the folders that suits `machine`, or None."""
        for folder in folders:
            if (found := self._tree.binary(f"{folder}/{name}")) and _suits(found[1], machine):
                return found[0]
        return None

    def in_cache(self, name: str, machine: str = "") -> str | None:
        """Return the library that ld.so.cache would give for a name, or None."""
        suitable = (path for path, it in self._cache.get(name, ()) if _suits(it, machine))
        return next(suitable, None)

    @cached_property
    def _cache(self) -> dict[str, list[tuple[str, Binary]]]:
        """The contents of ld.so.cache, by file name and by soname.

        It is computed instead of read, because NVIDIA's runtime rebuilds it when a container
        starts.
        """
        cache: dict[str, list[tuple[str, Binary]]] = {}
        for folder in self._existing([*self._configured(), *_TRUSTED]):
            for name in self._tree.names(folder):
                if found := self._tree.binary(f"{folder}/{name}"):
                    for key in {name, found[1].soname or name}:
                        cache.setdefault(key, []).append(found)
        return cache

    def _configured(self) -> Iterator[str]:
        """Yield the folders that ld.so.conf and its includes list, or musl's path file does."""
        if self._tree.binary("/lib/ld-musl-x86_64.so.1"):
            yield from re.split(r"[:\n]", self._tree.text(_MUSL) or "/lib:/usr/local/lib")
            return
        pending, seen = ["include /etc/ld.so.conf"], set()
        while pending:
            words = pending.pop().partition("#")[0].split()
            if words[:1] != ["include"]:
                yield " ".join(words)
                continue
            for file in reversed([it for pattern in words[1:] for it in self._matching(pattern)]):
                if file not in seen:
                    seen.add(file)
                    pending += reversed(self._tree.text(file).splitlines())

    def _matching(self, pattern: str) -> list[str]:
        folder, name = posixpath.split(posixpath.join("/etc", pattern))
        real = self._tree.folder(folder)
        return [f"{real}/{it}" for it in fnmatch.filter(self._tree.names(folder), name)]

    def _expanded(self, folders: Iterable[str], path: str) -> list[str]:
        """Return the existing folders of an RPATH or RUNPATH, with $ORIGIN and $LIB filled in."""
        origin = posixpath.dirname(path)
        placed = (_ORIGIN.sub(lambda _: origin, folder) for folder in folders)
        libs = ("lib/x86_64-linux-gnu", "lib64")
        return self._existing(it for at in placed for it in {_LIB.sub(lib, at): 0 for lib in libs})

    def _existing(self, folders: Iterable[str]) -> list[str]:
        """Return the real paths of the folders that exist.

        A relative folder depends on where a program is started, and is left out.
        """
        real = (self._tree.folder(folder) for folder in folders if folder.startswith("/"))
        return list(dict.fromkeys(filter(None, real)))


def _folder(name: str) -> str:
    return posixpath.dirname(name) or "/"


def _suits(library: Binary, machine: str) -> bool:
    return not machine or library.machine in ("", machine)
