"""Runs uv's resolver, which is never allowed to run a package's own code."""

import json
import os
import re
import subprocess
import sysconfig
import tomllib
import venv
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urljoin, urlsplit

from uv import find_uv_bin

from gpurig.credentials import redact
from gpurig.findings import ToolFailed
from gpurig.lock.mirrors import pypi_index
from gpurig.spec.addresses import expanded
from gpurig.spec.framework_lines import FAMILY, torch_index
from gpurig.spec.requirements import Index
from gpurig.store.cache import cache_folder, scratch
from gpurig.store.http import ca_bundle

IMAGE_GLIBC = 36
SPEC = "the-spec"
# uv asks Python about itself in isolated mode, and runs a package's build hooks in the usual one.
_GUARD = "import os, sys; sys.flags.isolated or os._exit(1)\n"
_WOULD_BUILD = re.compile(r"Failed to (?:download and )?build `([\w.-]+)==([^`]+)`")
_TAGGED = re.compile(rf"({'|'.join(FAMILY)})==[0-9.]+\+(cu[0-9]+)")

Release = tuple[str, str]  # A name and a version.


class NoSolution(Exception):
    pass


class NeedsMetadata(Exception):
    """Only its setup.py can say what this release depends on."""

    def __init__(self, release: Release) -> None:
        self.release = release


@dataclass(frozen=True)
class IndexFile:
    file: str
    url: str
    size: int | None
    sha256: str | None
    day: str | None = None  # Of its upload.


@dataclass(frozen=True)
class Pin:
    version: str | None  # None for a package that was given as a file.
    asked_by: tuple[str, ...]


@dataclass(frozen=True)
class Uv:
    python: str
    as_of: str | None = None
    indexes: Sequence[Index] = ()
    # Packages with another day, or with none.
    days: Mapping[str, str | None] = field(default_factory=dict)

    def resolve(
        self,
        requests: Sequence[str],
        constraints: Sequence[str] = (),
        excludes: Sequence[str] = (),
        preferred: Iterable[str] = (),
        sdists: Mapping[Release, Mapping[str, object]] | None = None,
    ) -> dict[str, Pin]:
        """`sdists` has what is known of their metadata. With None, only wheels count."""
        settings: dict[str, object] = {
            "constraint-dependencies": constraints,
            "exclude-dependencies": excludes,
            "dependency-metadata": [
                {"name": name, "version": version, **known}
                for (name, version), known in (sdists or {}).items()
            ],
        }
        settings |= self._dated
        options = ["--annotation-style=line", *(["--only-binary=:all:"] if sdists is None else [])]
        # uv keeps the versions that it finds in its output file wherever it can.
        listing = self._compile(requests, settings, "pins.txt", "\n".join(preferred), options)
        pins = re.findall(r"(?m)^([\w.-]+)(?:==(\S+)| @ \S+)[^#\n]*(?:# via (.*))?", listing)
        return {
            name: Pin(version or None, tuple(it.split()[0] for it in via.split(", ") if it))
            for name, version, via in pins
        }

    def first_wheel(self, request: str) -> str:
        """The lowest version that meets the request and has a wheel."""
        options = ["--no-deps", "--only-binary=:all:", "--resolution=lowest", "--no-annotate"]
        return self._compile([request], self._dated, "pins.txt", "", options).split("==")[1].strip()

    @property
    def _dated(self) -> dict[str, object]:
        if not self.as_of:
            return {}
        days = {name: day is not None and _end_of(day) for name, day in self.days.items()}
        return {"exclude-newer": _end_of(self.as_of), "exclude-newer-package": days}

    def offers(self, releases: Iterable[Release]) -> dict[Release, list[IndexFile]]:
        """The compatible wheels of each, and then its sdist."""
        pins = [f"{name}=={version}" for name, version in releases]
        if not pins:
            return {}
        pylock = tomllib.loads(self._compile(pins, {}, "pylock.toml", "", ["--no-deps"]))
        return {
            (package["name"], package["version"]): [
                self._offer(it) for it in [*package.get("wheels", ()), package.get("sdist")] if it
            ]
            for package in pylock["packages"]
        }

    def _offer(self, listed: dict[str, Any]) -> IndexFile:
        parts = urlsplit(listed.get("url") or urljoin("file:///", listed["path"]))
        # uv leaves a private index's credentials out of what it writes.
        addresses = [*(expanded(it.address) for it in self.indexes), pypi_index(), torch_index()]
        for index in map(urlsplit, filter(None, addresses)):
            if (parts.scheme, parts.netloc) == (index.scheme, index.netloc.rpartition("@")[2]):
                parts = parts._replace(netloc=index.netloc)
        file = unquote(parts.path.rpartition("/")[2])
        sha256 = listed.get("hashes", {}).get("sha256")
        day = str(listed.get("upload-time", ""))[:10] or None
        return IndexFile(file, parts.geturl(), listed.get("size"), sha256, day)

    def _index_settings(self, requests: Sequence[str]) -> dict[str, object]:
        """Few indexes but PyPI say when a file came, so the others are taken as they are."""
        tags = {found[1]: found[2] for found in map(_TAGGED.match, requests) if found}
        indexes: list[dict[str, object]] = [
            {"name": tag, "url": f"{torch_index()}/{tag}", "explicit": True}
            for tag in sorted(set(tags.values()))
        ]
        indexes += [
            {"url": expanded(it.address), "format": "flat" if it.kind == "links" else "simple"}
            for it in self.indexes
            if it.kind != "main"
        ]
        return {
            "index": [index | {"exclude-newer": False} for index in indexes],
            "sources": {name: {"index": tag} for name, tag in tags.items()},
            # An extra index comes first, and the main one has whatever versions it lacks.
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
        main = next((expanded(it.address) for it in self.indexes if it.kind == "main"), None)
        chosen = {"UV_DEFAULT_INDEX": main or pypi_index(), "SSL_CERT_FILE": ca_bundle()}
        environment = {key: value for key, value in os.environ.items() if key != "UV_INDEX_URL"}
        environment |= {key: value for key, value in chosen.items() if value}
        project = {"name": SPEC, "version": "0", "dependencies": requests}
        # The empty workspace keeps uv from taking settings from a project that holds the cache.
        tool = {**settings, **self._index_settings(requests), "workspace": {}}
        with scratch() as folder:
            text = f"project = {_toml(project)}\ntool.uv = {_toml(tool)}\n"
            (folder / "pyproject.toml").write_text(text, encoding="utf-8")
            if earlier:
                (folder / output).write_text(earlier, encoding="utf-8")
            command = [
                *(find_uv_bin(), "pip", "compile", "pyproject.toml", "--output-file", output),
                *("--python", str(_guarded_python(folder / "python")), "--no-build-isolation"),
                *("--python-version", self.python, "--system-certs", *options),
                *("--python-platform", f"x86_64-manylinux_2_{IMAGE_GLIBC}", "--no-header"),
                *("--cache-dir", str(cache_folder("uv")), "--quiet", "--color", "never"),
            ]
            result = subprocess.run(
                command, cwd=folder, env=environment, capture_output=True, errors="replace"
            )
            if result.returncode == 0:
                return (folder / output).read_text(encoding="utf-8")
        raise _failure(redact(result.stderr.strip()))


def _failure(message: str) -> Exception:
    if (sdist := _WOULD_BUILD.search(message)) and "Failed to fetch" not in message:
        return NeedsMetadata((sdist[1], sdist[2]))
    if "No solution found" in message and "could not be queried" not in message:
        message = re.sub(r" Consider using `exclude-newer.*", "", message)
        return NoSolution(message.replace("`exclude-newer`", "as_of").replace(SPEC, "the spec"))
    remedy = "Check the network, or choose another mirror (docs/mirrors.md)."
    return ToolFailed.of("download-failed", f"uv could not read the index:\n{message}", remedy)


def _guarded_python(folder: Path) -> Path:
    venv.create(folder, symlinks=True)
    packages = sysconfig.get_path("purelib", "venv", {"base": str(folder)})
    Path(packages, "guard.pth").write_text(_GUARD)
    return folder / "bin" / "python"


def _end_of(day: str) -> str:
    return f"{day}T23:59:59Z"


def _toml(value: object) -> str:
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{_toml(k)} = {_toml(item)}" for k, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(_toml, value)) + "]"
    return json.dumps(value, ensure_ascii=False)
