"""Reads a Python package's metadata and build system, without running any of its code."""

import posixpath
import re
import tarfile
import tomllib
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from email.parser import HeaderParser
from pathlib import Path
from typing import Literal

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from gpurig.findings import BadInput
from gpurig.text import decode

_COMPILED_SUFFIXES = (".c", ".cc", ".cpp", ".cxx", ".pyx")
_SETUP_SCRIPTS = r"/?\w*(?:setup|build)\w*\.py"
_MAX_MEMBER_BYTES = 10_000_000
_DEFAULT_BUILD_REQUIRES = ("setuptools", "wheel")


@dataclass(frozen=True)
class Metadata:
    """The fields of a package's METADATA file that the resolver needs."""

    name: str
    version: str
    requires: tuple[str, ...] = ()
    extras: tuple[str, ...] = ()

    @classmethod
    def parse(cls, text: str) -> "Metadata":
        """Parse METADATA leniently. An invalid version becomes 0, and requirements are repaired."""
        fields = HeaderParser().parsestr(text)
        try:
            version = str(Version(fields["Version"] or ""))
        except InvalidVersion:
            version = "0"
        return cls(
            canonicalize_name(fields["Name"] or "unknown"),
            version,
            tuple(filter(None, map(_normalize_requirement, fields.get_all("Requires-Dist", ())))),
            tuple(map(canonicalize_name, filter(None, fields.get_all("Provides-Extra", ())))),
        )

    def stand_in(self, folder: Path) -> str:
        """Write into `folder` a wheel that holds only this metadata, and return its URL.

        The resolver is given this wheel in place of a package that does not come from an index.
        """
        name = f"{self.name.replace('-', '_')}-{self.version}"
        lines = ["Metadata-Version: 2.1", f"Name: {self.name}", f"Version: {self.version}"]
        lines += [f"Provides-Extra: {it}" for it in self.extras]
        lines += [f"Requires-Dist: {it}" for it in self.requires]
        path = folder / f"{name}-py3-none-any.whl"
        with zipfile.ZipFile(path, "w") as wheel:
            wheel.writestr(f"{name}.dist-info/METADATA", "\n".join(lines) + "\n")
            wheel.writestr(f"{name}.dist-info/WHEEL", "Wheel-Version: 1.0\nTag: py3-none-any\n")
        return path.as_uri()


def _normalize_requirement(requirement: str) -> str | None:
    """Return a requirement in a form that uv accepts, or None if it cannot be parsed.

    A bound such as >=1.*, which old tools allowed, loses its wildcard. A URL is removed, because
    only the user's requirements may say where a package comes from.
    """
    with suppress(InvalidRequirement):
        parsed = Requirement(re.sub(r"([<>]=? *[0-9.]*[0-9])\.\*", r"\1", requirement))
        parsed.url = None
        return str(parsed)
    # A bound such as the one in `pytz (>=2011k)` is not a valid version, so it is removed.
    with suppress(InvalidRequirement):
        return str(Requirement(re.sub(r"^([^(<>=!~;]+)[^;]*", r"\1", requirement)))
    return None


def wheel_metadata(path: Path, file: str) -> Metadata:
    """Read the metadata of the wheel at `path`. `file` is its name in error messages."""
    with _open_archive(path, file) as (names, read):
        for name in names:
            if re.fullmatch(r"[^/]+\.dist-info/METADATA", name):
                return Metadata.parse(read(name).decode(errors="replace"))
    raise BadInput.of("bad-archive", f"{file} holds no METADATA.", "Name a wheel.")


@dataclass(frozen=True)
class BuildSystem:
    """What a source's pyproject.toml and file names reveal about how it is built."""

    build_needs: tuple[str, ...]
    compiles: Literal["c", "cuda"] | None
    backend: str | None
    backend_path: tuple[str, ...]
    # The text of setup.py, and of the modules beside it with "setup" or "build" in their names.
    setup_script: str = ""


def read_build_system(path: Path, file: str, subdirectory: str | None) -> BuildSystem:
    """Inspect the source archive at `path`. `file` is its name in error messages.

    A source that names no build backend gets setuptools and wheel as build requirements. Whether it
    needs a C or CUDA compiler is judged from the suffixes of its files.
    """
    with _open_archive(path, file) as (names, read):
        tops = {posixpath.normpath(name).partition("/")[0] for name in names}
        top = tops.pop() if len(tops) == 1 else ""
        pyproject_path = posixpath.join(top, subdirectory or "", "pyproject.toml")
        pyproject = next(
            (read(it) for it in names if posixpath.normpath(it) == pyproject_path), b""
        )
        script = re.compile(re.escape(posixpath.dirname(pyproject_path)) + _SETUP_SCRIPTS)
        scripts = (read(it) for it in names if script.fullmatch(posixpath.normpath(it)))
        setup_script = "\n".join(map(decode, scripts))
    try:
        system = tomllib.loads(pyproject.decode("utf-8-sig")).get("build-system", {})
        requirements = [it for it in map(_normalize_requirement, system.get("requires", ())) if it]
    except (ValueError, TypeError, AttributeError, RecursionError) as error:
        problem = f"The pyproject.toml of {file} cannot be read: {error}"
        raise BadInput.of("bad-archive", problem, "Ask for another version.") from None
    if "build-backend" not in system:
        requirements += _DEFAULT_BUILD_REQUIRES
    # A checkout has no generated C, and setuptools skips a .pyx if Cython happens to be absent.
    generated = {it.rpartition(".")[0] for it in names if it.endswith((".c", ".cpp"))}
    is_ungenerated = any(it.endswith(".pyx") and it[:-4] not in generated for it in names)
    if is_ungenerated and ".pyx" in setup_script and "cython" not in " ".join(requirements).lower():
        requirements.append("cython")
    backend = system.get("build-backend"), tuple(system.get("backend-path", ())), setup_script
    if any(name.endswith(".cu") for name in names):
        return BuildSystem(tuple(requirements), "cuda", *backend)
    has_c = any(name.endswith(_COMPILED_SUFFIXES) for name in names)
    return BuildSystem(tuple(requirements), "c" if has_c else None, *backend)


@contextmanager
def _open_archive(path: Path, file: str) -> Iterator[tuple[list[str], Callable[[str], bytes]]]:
    """Open a zip file or a tar, and yield its members' names and a function that reads one."""
    try:
        if not tarfile.is_tarfile(path):
            with zipfile.ZipFile(path) as zipped:
                yield zipped.namelist(), lambda name: zipped.open(name).read(_MAX_MEMBER_BYTES)
            return
        with tarfile.open(path) as tar:

            def read(name: str) -> bytes:
                stream = tar.extractfile(name)
                return stream.read(_MAX_MEMBER_BYTES) if stream else b""

            yield [member.name for member in tar if member.isfile()], read
    except (tarfile.TarError, zipfile.BadZipFile, EOFError) as error:
        problem = f"{file} is neither a zip file nor a tar: {error}"
        raise BadInput.of("bad-archive", problem, "Check its address.") from None
