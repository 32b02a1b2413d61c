"""Parses one line of a requirements file, as pip reads it."""

import os
import posixpath
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import parse_qs, unquote, urlsplit

from packaging.markers import InvalidMarker, Marker
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from gpurig.credentials import without_credentials
from gpurig.findings import Finding, Severity
from gpurig.paths import user_path
from gpurig.spec.addresses import git_address, is_address, is_ref, split_ref
from gpurig.spec.problems import quoted
from gpurig.spec.text import DOUBLE_QUOTES, SINGLE_QUOTES, ZERO_WIDTH, normalize, normalize_name
from gpurig.spec.values import BadValue, parse_requirement
from gpurig.versions import series

PROJECT_FILES = ("setup.py", "pyproject.toml", "setup.cfg")
ARCHIVES = (".whl", ".zip", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz", ".tar")
_LONGEST = 2000
_NAMED = re.compile(r"([A-Za-z0-9][\w.-]*) *(\[[^\]]*\])? *@ *(?![\w.-]+:(?!//))(.+)")
_EXTRAS = re.compile(r"(.*?) *(\[[\w., -]*\])?")
_GAP = rf"\s{ZERO_WIDTH}"
_QUOTES = f"\"'{SINGLE_QUOTES}{DOUBLE_QUOTES}"
# What comes before a line's path (an option, or a name and @), and what ends the path.
_BEFORE_PATH = re.compile(
    rf"[{_GAP}]*+(?:(?P<option>--[a-z-]+|-[a-zA-Z])[{_GAP}=]*+[{_QUOTES}]?"
    rf"|[\w.-]++[{_GAP}]*+(?:\[[^\]]*+\][{_GAP}]*+)?@[{_GAP}]*+)?"
)
_AFTER_PATH = re.compile(rf"[{_QUOTES}]?[{_GAP}]*+(?:$|;|\[|(?<=\s)--?[a-z])")
_PATH_OPTIONS = (
    "-r",
    "--requirement",
    "-c",
    "--constraint",
    "-e",
    "--editable",
    "-f",
    "--find-links",
)


@dataclass(frozen=True, kw_only=True)
class Line:
    """One requirement or constraint, with the file and line number that it came from."""

    file: str = ""
    number: int | None = None
    # An address or a path need not say which package it holds.
    name: str | None = None
    extras: str = ""
    specifier: str = ""
    marker: str = ""
    address: str | None = None  # As written, including any credentials.
    path: Path | None = None
    subdirectory: str | None = None
    editable: bool = False
    is_constraint: bool = False
    hashes: tuple[str, ...] = ()
    is_extension: bool = False  # Whether the spec lists its folder under `extensions`.

    @property
    def is_direct(self) -> bool:
        """Whether the line gives an address or a path, so that no index is asked."""
        return bool(self.address or self.path)

    @property
    def request(self) -> str:
        """The name, extras, version range and marker, as pip writes them."""
        marker = f"; {self.marker}" if self.marker else ""
        return f"{self.name or ''}{self.extras}{self.specifier}{marker}"

    @property
    def exact_version(self) -> str | None:
        found = re.fullmatch(r"===?([^,*]+)", self.specifier)
        return found[1] if found else None

    def allows(self, version: str) -> bool:
        return SpecifierSet(self.specifier).contains(version, prereleases=True)

    def applies(self, python: str, in_doubt: bool = True) -> bool:
        """Return whether the line's marker holds for this Python on x86-64.

        A comparison such as `os_name ~= "posix"` parses, but neither holds nor fails. uv ignores
        it, and here the answer is `in_doubt`.
        """
        system = {
            "python_version": series(python),
            "python_full_version": python if python.count(".") == 2 else f"{python}.99",
            "platform_python_implementation": "CPython",
            "implementation_name": "cpython",
            "platform_machine": "x86_64",
        }
        try:
            return not self.marker or Marker(self.marker).evaluate(system)
        except (ValueError, KeyError):
            return in_doubt

    def finding(self, code: str, severity: Severity, problem: str, remedy: str) -> Finding:
        return Finding(code, severity, problem, remedy, self.file or None, self.number)


def normalize_line(text: str) -> str:
    """Return a line with everything normalized but the local path in it, if it has one."""
    if text.isascii() or len(text) > _LONGEST:
        return normalize(text).strip()
    before = _BEFORE_PATH.match(text)
    assert before
    after = _AFTER_PATH.search(text, before.end())
    assert after
    path = text[before.end() : after.start()]
    is_place = before["option"] in _PATH_OPTIONS if before["option"] else _is_place(path)
    if not is_place or _is_remote(path):
        return normalize(text).strip()
    return normalize(before[0]).lstrip() + path + normalize(text[after.start() :]).rstrip()


def parse_line(text: str, folders: Sequence[Path]) -> Line:
    """Parse a requirement, an address or a path. A path is looked for in each of `folders`."""
    if len(text) > _LONGEST or not normalize_name(text).isprintable():
        raise _not_a_requirement(text)
    body, marker = _without_marker(text)
    named = _NAMED.fullmatch(body) if not is_address(body.partition("@")[0]) else None
    place = named[3] if named else body
    if not (named or _is_place(place)):
        return _from_an_index(text)
    line = _at_address(place) if _is_remote(place) else _at_path(place, folders)
    if named:
        line = replace(line, name=canonicalize_name(named[1]), extras=named[2] or line.extras)
    return replace(line, marker=marker)


def _without_marker(text: str) -> tuple[str, str]:
    # An address can hold a semicolon, so after one a marker's semicolon needs a space.
    body, *marker = re.split(r"\s;|;\s" if is_address(text) else ";", text, maxsplit=1)
    try:
        return body.strip(), str(Marker(marker[0].strip())) if marker else ""
    except (InvalidMarker, RecursionError):
        raise _not_a_requirement(text) from None


def _is_place(text: str) -> bool:
    is_file = _EXTRAS.sub(r"\1", text).endswith(ARCHIVES)
    return text.startswith((".", "~", "git+")) or "/" in text or is_file


def _is_remote(place: str) -> bool:
    return (is_address(place) and not place.startswith("file:")) or place.startswith("git+")


def _from_an_index(text: str) -> Line:
    if not (parsed := parse_requirement(text)):
        raise _not_a_requirement(text)
    return Line(
        name=canonicalize_name(parsed.name),
        extras=f"[{','.join(sorted(parsed.extras))}]" if parsed.extras else "",
        specifier=str(parsed.specifier),
        marker=str(parsed.marker or ""),
    )


def _at_address(place: str) -> Line:
    address, _, fragment = place.partition("#")
    parameters = {key: values[0] for key, values in parse_qs(fragment).items()}
    egg = re.match(r"([\w.-]+?)(?:-[0-9].*|[=<>].*)?(\[[^\]]*\])?$", parameters.get("egg", ""))
    subdirectory = posixpath.normpath(parameters.get("subdirectory", "."))
    if not re.fullmatch(r"\.|\w[\w.+-]*(/\w[\w.+-]*)*", subdirectory, re.ASCII):
        raise BadValue(f"{quoted(subdirectory)} is not a folder within the source.", "Correct it.")
    if address.startswith(("git+", "git:")):
        address = _git(address)
    elif not re.fullmatch(r"https?://\S+", address):
        problem = f"gpurig fetches with git and HTTP only, not from {quoted(address)}."
        raise BadValue(problem, "Check it out yourself, and name the folder.")
    return Line(
        name=canonicalize_name(egg[1]) if egg else _name_of_wheel(without_credentials(address)),
        extras=egg[2] or "" if egg else "",
        address=address,
        subdirectory=None if subdirectory == "." else subdirectory,
        hashes=(parameters["sha256"].lower(),) if "sha256" in parameters else (),
    )


def _git(written: str) -> str:
    address = git_address(written)
    if address is None or not is_ref(split_ref(address)[1] or "HEAD"):
        remedy = "Write git+https://HOST/REPOSITORY@BRANCH."
        raise BadValue(f"{quoted(written)} is not a git address.", remedy)
    return f"git+{address}"


def _at_path(place: str, folders: Sequence[Path]) -> Line:
    found = _EXTRAS.fullmatch(place.partition("#")[0])
    assert found
    written = unquote(urlsplit(found[1]).path) if found[1].startswith("file:") else found[1]
    for path in (folder / user_path(written.replace("\\", "/")) for folder in folders):
        # Unlike Path's method, this one answers for a name that is too long, too.
        is_archive = os.path.isfile(path) and path.name.endswith(ARCHIVES)
        if is_archive or any(os.path.isfile(path / name) for name in PROJECT_FILES):
            return Line(name=_name_of_wheel(written), extras=found[2] or "", path=path.resolve())
    raise BadValue(
        f"{quoted(written)} is neither an archive nor a folder with a setup.py or pyproject.toml.",
        "If the line comes from another machine's `pip freeze`, list the package under without.",
    )


def _name_of_wheel(place: str) -> str | None:
    file = unquote(place.rpartition("/")[2])
    return canonicalize_name(file.partition("-")[0]) if file.endswith(".whl") else None


def name_in(text: str) -> str | None:
    """Return the package that a line names, even if the rest of the line is invalid."""
    found = re.search(r"[#&]egg=([\w.-]+)", text) or re.match(
        r"(\w[\w.-]*)(?:$|[ \[<>=!~;@])", text
    )
    name = canonicalize_name(found[1]) if found and found[1].strip(".") else _name_of_wheel(text)
    return name if name and re.fullmatch(r"-?[a-z0-9][a-z0-9-]{0,98}", name) else None


def _not_a_requirement(text: str) -> BadValue:
    remedy = "Write a name with an optional version, as in scipy==1.5.2."
    if re.fullmatch(r"[\w.-]+ *=[^=].*", text):
        remedy = "That is conda's form. pip's has two equals signs, as in scipy==1.5.2."
    return BadValue(f"{quoted(text)} is not a pip requirement.", remedy)
