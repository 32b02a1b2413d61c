"""What a source's archive and a package's metadata say, read without running anything."""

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

_COMPILED = (".c", ".cc", ".cpp", ".cxx", ".pyx")
_LARGEST_BYTES = 10_000_000
_USUAL_NEEDS = ("setuptools", "wheel")


@dataclass(frozen=True)
class Metadata:
    name: str
    version: str
    requires: tuple[str, ...] = ()
    extras: tuple[str, ...] = ()

    @classmethod
    def parse(cls, text: str) -> "Metadata":
        fields = HeaderParser().parsestr(text)
        try:
            version = str(Version(fields["Version"] or ""))
        except InvalidVersion:
            version = "0"
        return cls(
            canonicalize_name(fields["Name"] or "unknown"),
            version,
            tuple(filter(None, map(_mended, fields.get_all("Requires-Dist", ())))),
            tuple(map(canonicalize_name, filter(None, fields.get_all("Provides-Extra", ())))),
        )

    def stand_in(self, folder: Path) -> str:
        """The address of a wheel that holds only this, for the resolver."""
        name = f"{self.name.replace('-', '_')}-{self.version}"
        lines = ["Metadata-Version: 2.1", f"Name: {self.name}", f"Version: {self.version}"]
        lines += [f"Provides-Extra: {it}" for it in self.extras]
        lines += [f"Requires-Dist: {it}" for it in self.requires]
        path = folder / f"{name}-py3-none-any.whl"
        with zipfile.ZipFile(path, "w") as wheel:
            wheel.writestr(f"{name}.dist-info/METADATA", "\n".join(lines) + "\n")
            wheel.writestr(f"{name}.dist-info/WHEEL", "Wheel-Version: 1.0\nTag: py3-none-any\n")
        return path.as_uri()


def _mended(requirement: str) -> str | None:
    """Old tools allowed >=1.*. An address is dropped: the user's own lines have to give it."""
    with suppress(InvalidRequirement):
        parsed = Requirement(re.sub(r"([<>]=? *[0-9.]*[0-9])\.\*", r"\1", requirement))
        parsed.url = None
        return str(parsed)
    # A bound such as pytz (>=2011k) is no version today, and the name alone has to do.
    with suppress(InvalidRequirement):
        return str(Requirement(re.sub(r"^([^(<>=!~;]+)[^;]*", r"\1", requirement)))
    return None


def wheel_metadata(path: Path, file: str) -> Metadata:
    with _opened(path, file) as (names, read):
        for name in names:
            if re.fullmatch(r"[^/]+\.dist-info/METADATA", name):
                return Metadata.parse(read(name).decode(errors="replace"))
    raise BadInput.of("bad-archive", f"{file} holds no METADATA.", "Name a wheel.")


@dataclass(frozen=True)
class BuildSystem:
    build_needs: tuple[str, ...]
    compiles: Literal["c", "cuda"] | None
    backend: str | None
    backend_path: tuple[str, ...]


def read_build_system(path: Path, file: str, subdirectory: str | None) -> BuildSystem:
    with _opened(path, file) as (names, read):
        tops = {posixpath.normpath(name).partition("/")[0] for name in names}
        top = tops.pop() if len(tops) == 1 else ""
        wanted = posixpath.join(top, subdirectory or "", "pyproject.toml")
        settings = next((read(it) for it in names if posixpath.normpath(it) == wanted), b"")
    try:
        system = tomllib.loads(settings.decode("utf-8-sig")).get("build-system", {})
        needs = [it for it in map(_mended, system.get("requires", ())) if it]
    except (ValueError, TypeError, AttributeError) as error:
        problem = f"The pyproject.toml of {file} cannot be read: {error}"
        raise BadInput.of("bad-archive", problem, "Ask for another version.") from None
    if "build-backend" not in system:
        needs += _USUAL_NEEDS
    backend = system.get("build-backend"), tuple(system.get("backend-path", ()))
    if any(name.endswith(".cu") for name in names):
        return BuildSystem(tuple(needs), "cuda", *backend)
    has_c = any(name.endswith(_COMPILED) for name in names)
    return BuildSystem(tuple(needs), "c" if has_c else None, *backend)


@contextmanager
def _opened(path: Path, file: str) -> Iterator[tuple[list[str], Callable[[str], bytes]]]:
    """The names of the files, and a way to read one."""
    try:
        if not tarfile.is_tarfile(path):
            with zipfile.ZipFile(path) as zipped:
                yield zipped.namelist(), lambda name: zipped.open(name).read(_LARGEST_BYTES)
            return
        with tarfile.open(path) as tar:

            def read(name: str) -> bytes:
                stream = tar.extractfile(name)
                return stream.read(_LARGEST_BYTES) if stream else b""

            yield [member.name for member in tar if member.isfile()], read
    except (tarfile.TarError, zipfile.BadZipFile, EOFError) as error:
        problem = f"{file} is neither a zip file nor a tar: {error}"
        raise BadInput.of("bad-archive", problem, "Check its address.") from None
