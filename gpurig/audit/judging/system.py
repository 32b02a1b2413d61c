"""Works out which file loads which, which libraries are missing, and what GPU work depends on."""

import posixpath
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from functools import cached_property

from gpurig.audit import names
from gpurig.audit.judging.loader import Loader
from gpurig.audit.model import Binary
from gpurig.audit.names import cuda_family, loaded_as
from gpurig.audit.tree import Subject

_DEFAULT_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

_IN_PYTHON = re.compile(r"(.*(?:/(?:site|dist)-packages|\.whl))/([^/.]+)")


class System:
    """A subject's ELF files, linked to each other as the dynamic loader would link them."""

    def __init__(self, subject: Subject) -> None:
        self.subject, self.loader = subject, Loader(subject)
        self.files = dict(sorted(subject.tree.binaries()))
        self.by_name: dict[str, list[str]] = {}
        for path, binary in self.files.items():
            for name in {binary.soname or "", posixpath.basename(path)}:
                self.by_name.setdefault(name, []).append(path)
        # For each file, the real path of each library that it needs and that is found, by name.
        self.links: dict[str, dict[str, str]] = {path: {} for path in self.files}
        self.loaded_by: dict[str, list[str]] = {}
        # For each library that is not found, the files that name it.
        self.missing: dict[str, list[str]] = {}
        self._link()

    @cached_property
    def packages(self) -> dict[str, list[str]]:
        """The paths of the files that hold kernels or use CUDA, by package name."""
        return group_by_package(
            {path: it for path, it in self.files.items() if _uses_cuda(path, it)}
        )

    @cached_property
    def essential(self) -> set[str]:
        """The files that GPU work depends on, and in which a fault is therefore an error.

        These are the image's program and Python, each package's main files, and all that they load.
        The rest are often plug-ins that nothing ever loads.
        """
        roots = self._programs()
        for paths in self.packages.values():
            roots += self._main_files([it for it in paths if not names.is_optional(it)])
        # Python reaches a package's kernels through a module that loads them, such as torch._C.
        for main in [it for it in roots if python_root(it)]:
            above = _reachable([main], self.loaded_by)
            roots += [it for it in above if _is_module_above(it, main)]
        return _reachable(roots, {path: it.values() for path, it in self.links.items()})

    def _main_files(self, paths: list[str]) -> list[str]:
        """Return a package's file with the most kernels, or else all but the toolkit's helpers."""
        if with_kernels := [it for it in paths if self.files[it].kernel_fatbins]:
            return [max(with_kernels, key=lambda it: self.files[it].kernel_fatbins)]
        return [it for it in paths if not _is_toolkit_helper(it, self.files[it])]

    def _programs(self) -> list[str]:
        folders = self.subject.environment.get("PATH", _DEFAULT_PATH).split(":")
        started = filter(None, [self.subject.program, "python", "python3"])
        found = (self.loader.look(it, [""] if "/" in it else folders) for it in started)
        return list(filter(None, found))

    def _link(self) -> None:
        pending = [(path, name) for path, it in self.files.items() for name in it.needed]
        pending = [it for it in pending if not self._record_link(*it, self._find(*it))]
        # Repeat until nothing changes: a library that is found inherits the RPATH of the file that
        # loads it, and so may find further libraries.
        while (
            rest := [it for it in pending if not self._record_link(*it, self._find_inherited(*it))]
        ) != pending:
            pending = rest
        for path, name in pending:
            if not names.is_driver(name):
                self.missing.setdefault(name, []).append(path)

    def _record_link(self, path: str, name: str, found: str | None) -> bool:
        """Record that `path` loads `found` for `name`, and return whether anything was found."""
        if found:
            self.links[path][name] = found
            self.loaded_by.setdefault(found, []).append(path)
        return bool(found)

    def _find(self, path: str, name: str) -> str | None:
        return self.loader.find(name, path, self.files[path])

    def _find_inherited(self, path: str, name: str) -> str | None:
        """Find a library that a file gets only because of the files that load it.

        One of those files may have loaded the library already, or have its folder on its RPATH.
        """
        if names.is_driver(name) or self.files[path].is_program:
            return None
        above = sorted(_reachable([path], self.loaded_by))
        for loader in above:
            rpath = self.loader.rpath(loader, self.files[loader])
            if found := self.links[loader].get(name) or self.loader.look(name, rpath):
                return found
        root = python_root(path)
        if root is None and self.subject.is_whole_system:
            return None
        # Python packages load each other's libraries first, as torchvision does torch's, and
        # the interpreter's RPATH is the lib folder above site-packages.
        within = f"{root}/" if root and self.subject.is_whole_system else "/"
        candidates = (it for it in self.by_name.get(name, ()) if "/stubs/" not in it)
        beside = next((it for it in candidates if it.startswith(within)), None)
        return beside or (self.loader.look(name, [f"{root}/../.."]) if root else None)


def _uses_cuda(path: str, binary: Binary) -> bool:
    return bool(
        binary.kernel_fatbins
        or names.runtime_version(names.loaded_as(path, binary))
        or any(names.cuda_family(name) for name in binary.needed)
    )


def _is_toolkit_helper(path: str, binary: Binary) -> bool:
    name = names.loaded_as(path, binary)
    is_nvidias = names.cuda_family(name) or "/usr/local/cuda" in path
    return bool(is_nvidias and not names.runtime_version(name))


def _is_module_above(path: str, library: str) -> bool:
    """Return whether `path` is the `_C` module of the Python package that holds `library`."""
    folder, name = posixpath.split(path)
    return (
        name.startswith("_C.") and library.startswith(f"{folder}/") and not names.is_optional(path)
    )


def _reachable(starts: Iterable[str], edges: Mapping[str, Iterable[str]]) -> set[str]:
    """Return the starting nodes, and all nodes that the edges lead to from them."""
    seen = set(starts)
    pending = list(seen)
    while pending:
        new = set(edges.get(pending.pop(), ())) - seen
        seen |= new
        pending += new
    return seen


def python_root(path: str) -> str | None:
    """Return the site-packages folder or the wheel that holds a file, or None."""
    found = _IN_PYTHON.match(path)
    return found[1] if found else None


def group_by_package(files: Mapping[str, Binary]) -> dict[str, list[str]]:
    """Group paths under the package names that a person would use.

    A package is a Python package, a family of NVIDIA's libraries in one place, or else a single
    file. A name that occurs in several places is given with its place.
    """
    grouped: dict[tuple[str, str], list[str]] = {}
    for path, binary in files.items():
        grouped.setdefault(_name_and_place(path, binary), []).append(path)
    uses = Counter(name for name, _ in grouped)
    return {
        name if uses[name] == 1 else f"{name} in {place}": paths
        for (name, place), paths in sorted(grouped.items())
    }


def _name_and_place(path: str, binary: Binary) -> tuple[str, str]:
    family, (folder, file) = cuda_family(loaded_as(path, binary)), posixpath.split(path)
    if in_python := _IN_PYTHON.match(path):
        root, top = in_python.groups()
        return f"{family} ({top})" if family else top, root
    if family and "/usr/local/cuda" in path:
        return f"{family} (toolkit)", folder
    return family or file, folder
