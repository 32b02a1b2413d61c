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

# What a file raises that is not the package that it claims to be.
UNREADABLE = (ArError, tarfile.TarError, zipfile.BadZipFile, zstandard.ZstdError, ValueError)
_LARGEST_DOCUMENT_BYTES = 10_000_000
# A longer value is the licence's whole text.
_LONGEST_NAME = 100
_DOCUMENTATION = "usr/share/doc"
_PKG_INFO = r"(\./)?[^/]+/PKG-INFO"
_GNU = re.compile(r"([AL]?GPL|GFDL)-?v?([0-9])(\.[0-9])?(\+?)", re.IGNORECASE)
# Where Debian's short names and PyPI's classifiers mean exactly one of SPDX's.
_SPDX = {"expat": "MIT", "mit license": "MIT", "mozilla public license 2.0 (mpl 2.0)": "MPL-2.0"}


def wheel_licences(path: Path) -> list[str]:
    return _in_zipped_metadata(path, r"[^/]+\.dist-info/METADATA")


def sdist_licences(path: Path) -> list[str]:
    if not tarfile.is_tarfile(path):
        return _in_zipped_metadata(path, _PKG_INFO)
    with tarfile.open(path, "r|*") as archive:
        for member in archive:
            found = member.isfile() and re.fullmatch(_PKG_INFO, member.name)
            if found and (file := archive.extractfile(member)):
                return _in_metadata(file)
    return []


def _in_zipped_metadata(path: Path, pattern: str) -> list[str]:
    with zipfile.ZipFile(path) as archive:
        for name in archive.namelist():
            if re.fullmatch(pattern, name):
                return _in_metadata(archive.open(name))
    return []


def _in_metadata(file: IO[bytes]) -> list[str]:
    metadata = HeaderParser().parsestr(_text(file))
    if expression := metadata["License-Expression"]:
        return [expression.strip()]
    typed = metadata.get("License", "").strip()
    if 0 < len(typed) <= _LONGEST_NAME and "\n" not in typed and typed.upper() != "UNKNOWN":
        return _tidied([typed])
    classifiers = (it.split("::") for it in metadata.get_all("Classifier", []))
    named = [parts[-1] for parts in classifiers if parts[0].strip() == "License"]
    return _tidied(name for name in named if name.strip() != "OSI Approved")


def conda_licences(path: Path) -> list[str]:
    with path.open("rb") as file:
        if not zipfile.is_zipfile(file):
            file.seek(0)
            return _in_conda_index(file)
        with zipfile.ZipFile(file) as package:
            for name in package.namelist():
                if name.startswith("info-"):
                    return _in_conda_index(
                        zstandard.ZstdDecompressor().stream_reader(package.open(name))
                    )
    return []


def _in_conda_index(tar: IO[bytes]) -> list[str]:
    with tarfile.open(fileobj=tar, mode="r|*") as archive:
        for member in archive:
            if member.name == "info/index.json" and (file := archive.extractfile(member)):
                return _tidied([json.loads(_text(file)).get("license") or ""])
    return []


def deb_licences(name: str, debs: Mapping[str, Path]) -> list[str]:
    """`debs` are the files by package, since one package can share another's copyright file."""
    found: list[str] | str = name
    seen = set()
    while isinstance(found, str):
        if found in seen or found not in debs:
            return []
        seen.add(found)
        found = _licences_or_link(debs[found], found)
    return found


def _licences_or_link(path: Path, name: str) -> list[str] | str:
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
                return _tidied(_in_copyright(_text(file)))
    return []


def _in_copyright(text: str) -> set[str]:
    """Every licence that covers some file. In the older, free form, those that it points to."""
    if not text.startswith("Format"):
        return set(re.findall(r"/usr/share/common-licenses/([\w.+-]*\w)", text))
    fields = re.findall(r"^License:(.{1,300})$", text, re.MULTILINE)
    names = (name for field in fields for name in re.split(r"(?i),? (?:or|and|and/or) ", field))
    # Only here does GPL-2 rule out later versions.
    return {_gnu_as_in_spdx(name.strip()) for name in names}


def _tidied(names: Iterable[str]) -> list[str]:
    return sorted({_SPDX.get(name.lower(), name) for name in map(str.strip, names) if name})


def _gnu_as_in_spdx(name: str) -> str:
    if gnu := _GNU.fullmatch(name):
        return f"{gnu[1].upper()}-{gnu[2]}{gnu[3] or '.0'}-{'or-later' if gnu[4] else 'only'}"
    return name


def _text(file: IO[bytes]) -> str:
    return file.read(_LARGEST_DOCUMENT_BYTES).decode(errors="replace")
