"""Runs uv's resolver, which is never allowed to run a package's own code."""

import hashlib
import json
import os
import re
import subprocess
import sys
import sysconfig
import tomllib
import venv
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urljoin, urlsplit

from uv import find_uv_bin

from gpurig.credentials import redact
from gpurig.findings import ToolFailed
from gpurig.frameworks import INDEXES
from gpurig.lock.mirrors import pypi_index, uv_indexes
from gpurig.lock.uv_messages import (
    conflict_message,
    refused_releases,
    sdist_needing_build,
    without_log,
)
from gpurig.spec.addresses import expanded
from gpurig.spec.requirements import Index
from gpurig.store.cache import atomic_write, cache_folder, file_lock, scratch
from gpurig.store.http import ca_bundle

# The image has glibc 2.36, which decides the manylinux wheels that it can load.
IMAGE_GLIBC = 36
# The project name under which uv is given the spec's requirements.
SPEC = "the-spec"
# uv runs Python in isolated mode to inspect it, and in normal mode to run a package's build hooks.
# This .pth line ends the interpreter in normal mode, before any code of the package can run.
_GUARD = "import os, sys; sys.flags.isolated or os._exit(1)\n"
# The user's variables that would change a solution, or keep uv from reading gpurig's settings.
_OVERRULING = re.compile(
    r"UV_(INDEX_URL|EXCLUDE(_NEWER.*)?|RESOLUTION|PRERELEASE|FORK_STRATEGY|(BUILD_)?CONSTRAINT"
    r"|OVERRIDE|NO_(SOURCES|BINARY|BUILD).*|PROJECT|WORKING_DIR|CONFIG_FILE|NO_CONFIG)"
    + "".join(f"|{name}" for index in INDEXES for name in index.uv_variables)
)
_ANY_DAY = "--exclude-newer=false"
_TAGGED = re.compile(r"([\w.-]+)==([0-9.]+)\+(cu[0-9]+)")

Release = tuple[str, str]  # A name and a version.


class NoSolution(Exception):
    """No set of packages satisfies the request. `uv_messages.parse_conflict` reads the text."""


class NeedsMetadata(Exception):
    """uv needs the dependencies of an sdist, which only running its setup.py can reveal."""

    def __init__(self, release: Release) -> None:
        self.release = release


class RefusedMetadata(NoSolution):
    """uv passed over a release whose metadata old pip accepted, such as `pytz (>=2011k)`."""

    def __init__(self, release: Release) -> None:
        super().__init__(f"The metadata of {' '.join(release)} cannot be read.")
        self.release = release


@dataclass(frozen=True)
class IndexFile:
    """A wheel or an sdist, as a package index lists it."""

    file: str
    url: str
    size: int | None
    sha256: str | None
    day: str | None = None  # The date of its upload, if the index gives one.


@dataclass(frozen=True)
class Pin:
    """The version that uv chose for a package, and the packages that require it."""

    version: str | None  # None for a package that was given as a file.
    asked_by: tuple[str, ...]


@dataclass(frozen=True)
class Uv:
    """Resolves for one Python version on the image's platform, ignoring uploads after `as_of`."""

    python: str
    as_of: str | None = None
    indexes: Sequence[Index] = ()
    # The packages that have a cut-off date other than `as_of`. None means no cut-off.
    days: Mapping[str, str | None] = field(default_factory=dict)
    _offers: dict[Release, list[IndexFile]] = field(default_factory=dict, init=False, compare=False)

    def resolve(
        self,
        requests: Sequence[str],
        constraints: Sequence[str] = (),
        excludes: Sequence[str] = (),
        preferred: Iterable[str] = (),
        sdists: Mapping[Release, Mapping[str, object]] | None = None,
        only_wheels: bool = False,
    ) -> dict[str, Pin]:
        """Return a pin for every package that the requests need.

        `sdists` holds the metadata that uv cannot read itself. Any other source release that it
        needs raises `NeedsMetadata`, and any other wheel `RefusedMetadata`, since uv would quietly
        go back to an older one. Without `sdists`, or with `only_wheels`, no source is considered.
        """
        settings: dict[str, object] = {
            "constraint-dependencies": constraints,
            "exclude-dependencies": excludes,
            "dependency-metadata": [
                {"name": name, "version": version, **known}
                for (name, version), known in (sdists or {}).items()
            ],
        }
        options = ["--annotation-style=line", "--resolution=highest", *self._date_flags]
        options += ["--only-binary=:all:"] if only_wheels or sdists is None else []
        # uv keeps the versions that it finds in its output file wherever it can.
        listing = self._compile(requests, settings, "pins.txt", "\n".join(preferred), options)
        pins = re.findall(r"(?m)^([\w.-]+)(?:==(\S+)| @ \S+)[^#\n]*(?:# via (.*))?", listing)
        return {
            name: Pin(version or None, tuple(it.split()[0] for it in via.split(", ") if it))
            for name, version, via in pins
        }

    def first_wheel(self, request: str) -> str:
        """Return the lowest version that meets the request and has a wheel."""
        options = ["--no-deps", "--only-binary=:all:", "--resolution=lowest", "--no-annotate"]
        listing = self._compile([request], {}, "pins.txt", "", [*options, *self._date_flags])
        return listing.split("==")[1].strip()

    @property
    def _date_flags(self) -> list[str]:
        """Only flags outrank all of the user's settings."""
        if not self.as_of:
            return [_ANY_DAY]
        days = (f"{name}={_end_of(day) if day else 'false'}" for name, day in self.days.items())
        exempt = (f"--exclude-newer-package={it}" for it in days)
        return [f"--exclude-newer={_end_of(self.as_of)}", *exempt]

    def offers(self, releases: Iterable[Release]) -> dict[Release, list[IndexFile]]:
        """List each release's files: its compatible wheels first, and its sdist last."""
        wanted = list(releases)
        known = {it: self._offers[it] for it in wanted if it in self._offers}
        pins = [f"{name}=={version}" for name, version in wanted if (name, version) not in known]
        if not pins:
            return known
        pylock = tomllib.loads(self._compile(pins, {}, "pylock.toml", "", ["--no-deps", _ANY_DAY]))
        found = {
            (package["name"], package["version"]): [
                self._index_file(it)
                for it in [*package.get("wheels", ()), package.get("sdist")]
                if it
            ]
            for package in pylock["packages"]
        }
        self._offers.update(found)
        return known | found

    @cached_property
    def _users_indexes(self) -> list[str]:
        return uv_indexes()

    def _index_file(self, listed: dict[str, Any]) -> IndexFile:
        parts = urlsplit(listed.get("url") or urljoin("file:///", listed["path"]))
        # uv leaves a private index's credentials out of its output, so they are put back here.
        addresses = [*(expanded(it.address) for it in self.indexes), pypi_index()]
        addresses += [*(it.address for it in INDEXES), *self._users_indexes]
        for index in map(urlsplit, filter(None, addresses)):
            if (parts.scheme, parts.netloc) == (index.scheme, index.netloc.rpartition("@")[2]):
                parts = parts._replace(netloc=index.netloc)
        file = unquote(parts.path.rpartition("/")[2])
        sha256 = listed.get("hashes", {}).get("sha256")
        day = str(listed.get("upload-time", ""))[:10] or None
        return IndexFile(file, parts.geturl(), listed.get("size"), sha256, day)

    def _index_settings(self, requests: Sequence[str]) -> dict[str, object]:
        """Return uv's settings for the extra indexes.

        `as_of` does not apply to them, because few indexes other than PyPI give upload dates.
        """
        indexes, sources = _framework_indexes(requests)
        indexes += [
            {"url": expanded(it.address), "format": "flat" if it.kind == "links" else "simple"}
            for it in self.indexes
            if it.kind != "main"
        ]
        return {
            "index": [index | {"exclude-newer": False} for index in indexes],
            "sources": sources,
            # An extra index is tried first, and the main one supplies the versions that it lacks.
            **({"index-strategy": "unsafe-first-match"} if self.indexes else {}),
        }

    def _compile(
        self,
        requests: Sequence[str],
        settings: Mapping[str, object],
        output: str,
        earlier: str,
        options: Sequence[str],
    ) -> str:
        """Run `uv pip compile` and return the file `output`, whose initial text is `earlier`."""
        main = next((expanded(it.address) for it in self.indexes if it.kind == "main"), None)
        chosen = {"UV_DEFAULT_INDEX": main or pypi_index(), "SSL_CERT_FILE": ca_bundle()}
        chosen["RUST_LOG"] = "uv_resolver::resolver=warn"
        environment = {key: it for key, it in os.environ.items() if not _OVERRULING.fullmatch(key)}
        environment |= {key: value for key, value in chosen.items() if value}
        project = {"name": SPEC, "version": "0", "dependencies": requests}
        # The empty workspace keeps uv from taking settings from a project that holds the cache.
        tool = {**settings, **self._index_settings(requests), "workspace": {}}
        with scratch() as folder:
            text = f"project = {_toml(project)}\ntool.uv = {_toml(tool)}\n"
            (folder / "pyproject.toml").write_text(text, encoding="utf-8")
            if earlier:
                (folder / output).write_text(earlier, encoding="utf-8")
            if os.environ.get("UV_CONFIG_FILE") or os.environ.get("UV_NO_CONFIG"):
                environment["XDG_CONFIG_HOME"] = str(_with_chosen_settings(folder / "settings"))
            command = [
                *(find_uv_bin(), "pip", "compile", "pyproject.toml", "--output-file", output),
                *("--python", str(_guarded_python()), "--no-build-isolation"),
                *("--python-version", self.python, "--system-certs", *options),
                *("--python-platform", f"x86_64-manylinux_2_{IMAGE_GLIBC}", "--no-header"),
                *("--cache-dir", str(cache_folder("uv")), "--quiet", "--color", "never"),
            ]
            result = subprocess.run(
                command, cwd=folder, env=environment, capture_output=True, errors="replace"
            )
            if "--no-deps" not in options and (refused := refused_releases(result.stderr)):
                raise RefusedMetadata(refused[0])
            if result.returncode == 0:
                return (folder / output).read_text(encoding="utf-8")
        raise _failure(redact(without_log(result.stderr).strip()))


def _framework_indexes(
    requests: Sequence[str],
) -> tuple[list[dict[str, object]], dict[str, object]]:
    """Return uv's `index` and `sources` settings for builds such as torch==1.12.1+cu113."""
    urls: dict[str, str] = {}
    sources: dict[str, object] = {}
    for distribution, release, tag in (it.groups() for it in map(_TAGGED.match, requests) if it):
        for index in (it for it in INDEXES if distribution in it.distributions):
            name = f"{index.distributions[0]}-{tag}"
            urls[name] = f"{index.address}/{index.folder(release, tag)}"
            sources[distribution] = {"index": name}
    return [{"name": name, "url": urls[name], "explicit": True} for name in sorted(urls)], sources


def _failure(message: str) -> Exception:
    if release := sdist_needing_build(message):
        return NeedsMetadata(release)
    if conflict := conflict_message(message, SPEC):
        return NoSolution(conflict)
    remedy = "Check the network, or choose another mirror (docs/clusters.md)."
    return ToolFailed.of("download-failed", f"uv could not read the index:\n{message}", remedy)


def _with_chosen_settings(folder: Path) -> Path:
    """Return a folder of settings with the file that the user chose for uv, or with none."""
    (folder / "uv").mkdir(parents=True)
    if chosen := os.environ.get("UV_CONFIG_FILE"):
        (folder / "uv/uv.toml").symlink_to(os.path.abspath(chosen))
    return folder


def _guarded_python() -> Path:
    """Return an interpreter that uv can inspect, but cannot use to build a package.

    It is kept, since uv remembers what it has learnt of an interpreter by its path.
    """
    name = hashlib.sha256(ascii((sys.base_prefix, sys.version, _GUARD)).encode()).hexdigest()[:12]
    folder = cache_folder("uv") / f"gpurig-python-{name}"
    guard = Path(sysconfig.get_path("purelib", "venv", {"base": str(folder)}), "guard.pth")
    with file_lock(folder.with_suffix(".lock")):
        if not (
            guard.exists() and (folder / "pyvenv.cfg").exists() and (folder / "bin/python").exists()
        ):
            venv.create(folder, clear=True, symlinks=True)
            with atomic_write(guard) as file:
                file.write(_GUARD.encode())
    return folder / "bin" / "python"


def _end_of(day: str) -> str:
    return f"{day}T23:59:59Z"


def _toml(value: object) -> str:
    """Format a value as inline TOML. JSON's strings and booleans are valid TOML too."""
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{_toml(k)} = {_toml(item)}" for k, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(_toml, value)) + "]"
    return json.dumps(value, ensure_ascii=False)
