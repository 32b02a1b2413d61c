"""Reads the licences that packages declare, from the packages themselves."""

import json
import posixpath
import re
import tarfile
import zipfile
from collections.abc import Iterable, Mapping
from email.parser import HeaderParser
from pathlib import Path
from typing import IO

import zstandard
from debian.arfile import ArError
from debian.debfile import DebFile

# The errors raised on reading a file that is not the kind of package that it claims to be.
UNREADABLE = (ArError, tarfile.TarError, zipfile.BadZipFile, zstandard.ZstdError, ValueError)
_LARGEST_DOCUMENT_BYTES = 10_000_000
# A longer License field holds the licence's whole text instead of its name.
_LONGEST_NAME = 100
_DOCUMENTATION = "usr/share/doc"
_PKG_INFO = r"(\./)?[^/]+/PKG-INFO"
_GNU = re.compile(r"([AL]?GPL|GFDL)-?v?([0-9])(\.[0-9])?(\+?)", re.IGNORECASE)
# The short names of Debian and the classifiers of PyPI that mean exactly one SPDX identifier.
_SPDX = {"expat": "MIT", "mit license": "MIT", "mozilla public license 2.0 (mpl 2.0)": "MPL-2.0"}


def wheel_licences(path: Path) -> list[str]:
    return _zipped_metadata_licences(path, r"[^/]+\.dist-info/METADATA")


def sdist_licences(path: Path) -> list[str]:
    if not tarfile.is_tarfile(path):
        return _zipped_metadata_licences(path, _PKG_INFO)
    with tarfile.open(path, "r|*") as archive:
        for member in archive:
            found = member.isfile() and re.fullmatch(_PKG_INFO, member.name)
            if found and (file := archive.extractfile(member)):
                return _metadata_licences(file)
    return []


def _zipped_metadata_licences(path: Path, pattern: str) -> list[str]:
    with zipfile.ZipFile(path) as archive:
        for name in archive.namelist():
            if re.fullmatch(pattern, name):
                return _metadata_licences(archive.open(name))
    return []


def _metadata_licences(file: IO[bytes]) -> list[str]:
    """Return the licences in Python metadata: the expression, the License field or classifiers."""
    metadata = HeaderParser().parsestr(_text(file))
    if expression := metadata["License-Expression"]:
        return [expression.strip()]
    field = metadata.get("License", "").strip()
    if 0 < len(field) <= _LONGEST_NAME and "\n" not in field and field.upper() != "UNKNOWN":
        return _normalised([field])
    classifiers = (it.split("::") for it in metadata.get_all("Classifier", []))
    named = [parts[-1] for parts in classifiers if parts[0].strip() == "License"]
    return _normalised(name for name in named if name.strip() != "OSI Approved")


def conda_licences(path: Path) -> list[str]:
    """Return the licence in a package's info/index.json, for both .conda and .tar.bz2 files."""
    with path.open("rb") as file:
        if not zipfile.is_zipfile(file):
            file.seek(0)
            return _conda_index_licences(file)
        with zipfile.ZipFile(file) as package:
            for name in package.namelist():
                if name.startswith("info-"):
                    return _conda_index_licences(
                        zstandard.ZstdDecompressor().stream_reader(package.open(name))
                    )
    return []


def _conda_index_licences(tar: IO[bytes]) -> list[str]:
    with tarfile.open(fileobj=tar, mode="r|*") as archive:
        for member in archive:
            if member.name == "info/index.json" and (file := archive.extractfile(member)):
                return _normalised([json.loads(_text(file)).get("license") or ""])
    return []


def deb_licences(name: str, debs: Mapping[str, Path]) -> list[str]:
    """Return the licences in the copyright file of the Debian package `name`.

    `debs` maps every package's name to its file, since a copyright file can be a link to another
    package's.
    """
    found: list[str] | str = name
    seen = set()
    while isinstance(found, str):
        if found in seen or found not in debs:
            return []
        seen.add(found)
        found = _licences_or_link(debs[found], found)
    return found


def _licences_or_link(path: Path, name: str) -> list[str] | str:
    """Return a .deb's licences, or the name of the package whose copyright file it links to."""
    folder = f"{_DOCUMENTATION}/{name}"
    with DebFile(str(path)) as package:
        archive = package.data.tgz()
        for member in archive:
            place = member.name.removeprefix("./")
            if place in (folder, f"{folder}/copyright") and member.issym():
                target = posixpath.normpath(
                    posixpath.join(posixpath.dirname(place), member.linkname)
                )
                return posixpath.basename(target.removesuffix("/copyright"))
            if place == f"{folder}/copyright" and (file := archive.extractfile(member)):
                return _normalised(_copyright_licences(_text(file)))
    return []


def _copyright_licences(text: str) -> set[str]:
    """Return every licence that a Debian copyright file gives for any of the source's files.

    For a file in the older, free form, return the common licences that it refers to.
    """
    if not text.startswith("Format"):
        return set(re.findall(r"/usr/share/common-licenses/([\w.+-]*\w)", text))
    fields = re.findall(r"^License:(.{1,300})$", text, re.MULTILINE)
    names = (name for field in fields for name in re.split(r"(?i),? (?:or|and|and/or) ", field))
    # Only in the machine-readable format does a name such as GPL-2 rule out later versions.
    return {_gnu_as_in_spdx(name.strip()) for name in names}


def _normalised(names: Iterable[str]) -> list[str]:
    return sorted({_SPDX.get(name.lower(), name) for name in map(str.strip, names) if name})


def _gnu_as_in_spdx(name: str) -> str:
    """Convert Debian's name for a GNU licence to SPDX's: GPL-2+ becomes GPL-2.0-or-later."""
    if gnu := _GNU.fullmatch(name):
        return f"{gnu[1].upper()}-{gnu[2]}{gnu[3] or '.0'}-{'or-later' if gnu[4] else 'only'}"
    return name


def _text(file: IO[bytes]) -> str:
    return file.read(_LARGEST_DOCUMENT_BYTES).decode(errors="replace")
