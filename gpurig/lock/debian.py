"""Resolves Debian packages with apt, which also checks the index against its signature."""

import os
import posixpath
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from pathlib import Path
from subprocess import CompletedProcess
from urllib.parse import quote

from debian.deb822 import Deb822, Release

from gpurig.findings import BadInput, ToolFailed
from gpurig.lock.mirrors import debian_mirrors
from gpurig.lock.model import RELEASE_SUITE, SECURITY_SUITE, Deb, DebianLock, Suite
from gpurig.lock.requests import DEBIAN_BASE
from gpurig.store.cache import scratch
from gpurig.store.http import FetchError, fetch
from gpurig.store.store import Store, download_failed
from gpurig.toolkits import DEBIAN_SOURCES, INSTALLERS

# Runs a script with these input files and arguments on a Debian 12 base.
RunOnBase = Callable[[Path, Mapping[str, Path | bytes], Sequence[str]], CompletedProcess[str]]

_SCRIPT = Path(__file__).with_name("solve_debs.sh")
_BAD_INDEX, _NO_SOLUTION = 10, 11  # The script's exit statuses.
_COMPONENTS = ("main", "contrib", "non-free")
_MAX_RELEASE_BYTES = 10_000_000


@dataclass(frozen=True)
class _IndexFile:
    file: str
    size: int
    sha256: str


@dataclass(frozen=True)
class _Index:
    """One suite's downloaded index. `files` is keyed by the path below dists/SUITE."""

    suite: Suite
    date: datetime
    components: list[str]
    files: dict[str, Path | bytes]


def solve_debian(
    requests: tuple[str, ...],
    security_updates: bool,
    earlier: DebianLock | None,
    store: Store,
    run_on_base: RunOnBase,
    toolkit: str | None = None,
) -> DebianLock:
    """Resolve the base system and `requests`, keeping the earlier pins where they still fit.

    `toolkit` names a source of the CUDA toolkit that needs Debian packages, which are then pinned
    too: either the toolkit itself or the tools that its installer runs.
    """
    suites = suites_for(security_updates)
    if earlier and list(earlier.dates) != suites:
        earlier = None  # Turning security updates on or off is meant to move the pins.
    # Only the release suite is asked for at its earlier date. A security index expires after a
    # week, so a snapshot service is always asked for the current one.
    published = {RELEASE_SUITE: earlier.dates[RELEASE_SUITE]} if earlier else {}
    indexes = [_fetch_index(suite, published.get(suite), store) for suite in suites]
    expected = sorted(deb.name for deb in earlier.base) if earlier else ()
    inputs = _apt_inputs(indexes) | {"expected": "\n".join(expected).encode()}
    tools = INSTALLERS[toolkit].tools if toolkit in INSTALLERS else ()
    toolkit_packages = DEBIAN_SOURCES[toolkit].names if toolkit in DEBIAN_SOURCES else ()
    arguments = [" ".join(tools), " ".join(toolkit_packages), *DEBIAN_BASE, "--", *requests]

    keep = earlier.base + earlier.extra + earlier.toolkit if earlier else ()
    result = run_on_base(_SCRIPT, inputs | {"preferences": _preferences(keep)}, arguments)
    # apt does not give up a preferred version to find a solution. So retry without the pins that
    # its error names, or without any pins if it names none of them.
    while result.returncode == _NO_SOLUTION and len(suites) > 1 and keep:
        named = set(re.findall(r"[a-z0-9][a-z0-9+.-]+", result.stderr))
        remaining = tuple(deb for deb in keep if deb.name not in named)
        keep = remaining if remaining != keep else ()
        result = run_on_base(_SCRIPT, inputs | {"preferences": _preferences(keep)}, arguments)
    _raise_if_failed(result)

    base_names, debs, for_toolkit = map(
        _parse_debs, re.split(r"(?m)^Section-Break: .*\n", result.stdout)
    )
    return DebianLock(
        requests=requests,
        dates={index.suite: index.date for index in indexes},
        base=tuple(deb for name, deb in sorted(debs.items()) if name in base_names),
        extra=tuple(deb for name, deb in sorted(debs.items()) if name not in base_names),
        toolkit_source=toolkit,
        toolkit=tuple(deb for name, deb in sorted(for_toolkit.items()) if name not in base_names),
    )


def suites_for(security_updates: bool) -> list[Suite]:
    return [RELEASE_SUITE, SECURITY_SUITE] if security_updates else [RELEASE_SUITE]


def deb_addresses(debs: Sequence[Deb], dates: Mapping[Suite, datetime]) -> dict[str, list[str]]:
    """Return each package's address on every mirror of its suite, keyed by its sha256."""
    mirrors = {suite: debian_mirrors(suite, dates.get(suite)) for suite in {d.suite for d in debs}}
    return {
        deb.sha256: [f"{mirror}/{quote(deb.file)}" for mirror in mirrors[deb.suite]] for deb in debs
    }


def _fetch_index(suite: Suite, published: datetime | None, store: Store) -> _Index:
    """Download a suite's InRelease file and package lists.

    They are not trusted until apt has checked the signature.
    """
    folder, signed = _fetch_release(suite, published)
    release = Release(signed)
    try:
        date = parsedate_to_datetime(release["Date"]).astimezone(UTC)
        listed = {
            entry["name"]: _IndexFile(entry["name"], int(entry["size"]), entry["sha256"])
            for entry in release["SHA256"]
            if re.fullmatch("[0-9a-f]{64}", entry["sha256"])
        }
    except (KeyError, ValueError):
        raise download_failed(f"the index of {suite}", [f"{folder}: not an index"]) from None
    lists = {
        component: listed[name]
        for component in _COMPONENTS
        if (name := f"{component}/binary-amd64/Packages.xz") in listed
    }
    # A mirror that is being updated can have a new InRelease beside an old list of the same name.
    folders = dict.fromkeys(
        [folder, *(f"{it}/dists/{suite}" for it in debian_mirrors(suite, published))]
    )
    by_hash = release.get("Acquire-By-Hash") == "yes"

    def addresses(it: _IndexFile) -> list[str]:
        names = [f"{posixpath.dirname(it.file)}/by-hash/SHA256/{it.sha256}"] * by_hash + [it.file]
        return [f"{place}/{name}" for place in folders for name in names]

    store.ensure(lists.values(), lambda new: {it.sha256: addresses(it) for it in new})
    files: dict[str, Path | bytes] = {entry.file: store.path(entry) for entry in lists.values()}
    return _Index(suite, date, list(lists), files | {"InRelease": signed})


def _fetch_release(suite: Suite, published: datetime | None) -> tuple[str, bytes]:
    """Return the suite's URL on the first mirror that serves its InRelease file, and that file."""
    failures = []
    for mirror in debian_mirrors(suite, published):
        folder = f"{mirror}/dists/{suite}"
        with scratch() as work:
            try:
                fetch(f"{folder}/InRelease", work / "InRelease", _MAX_RELEASE_BYTES)
                return folder, (work / "InRelease").read_bytes()
            except FetchError as error:
                failures.append(f"{folder}/InRelease: {error}")
    raise download_failed(f"the index of {suite}", failures)


def _apt_inputs(indexes: Sequence[_Index]) -> dict[str, Path | bytes]:
    """Return the script's input files: a local repository, its sources.list and any keyring."""
    inputs: dict[str, Path | bytes] = {}
    options = "arch=amd64 by-hash=no target=Packages"
    if keyring := os.environ.get("GPURIG_DEBIAN_KEYRING"):
        key = Path(keyring).read_bytes()
        name = "keyring.asc" if key.lstrip().startswith(b"-----BEGIN") else "keyring.gpg"
        inputs[name] = key
        options += f" signed-by=/gpurig-input/{name}"
    sources = ""
    for index in indexes:
        inputs |= {f"repo/dists/{index.suite}/{name}": file for name, file in index.files.items()}
        sources += f"deb [{options}] file:/gpurig-input/repo {index.suite} "
        sources += " ".join(index.components) + "\n"
    return inputs | {"sources.list": sources.encode()}


def _preferences(keep: Sequence[Deb]) -> bytes:
    """Return an apt preferences file that favours the versions in `keep`."""
    stanza = "Package: {0.name}\nPin: version {0.version}\nPin-Priority: 990\n"
    return "\n".join(map(stanza.format, keep)).encode()


def _raise_if_failed(result: CompletedProcess[str]) -> None:
    stderr = result.stderr.strip()
    if result.returncode == _NO_SOLUTION:
        problem = f"Debian 12 cannot supply the spec's apt packages:\n{stderr}"
        raise BadInput.of("unsolvable", problem, "Correct the names under apt.")
    if result.returncode == _BAD_INDEX:
        raise ToolFailed.of(
            "untrusted-index",
            f"apt refused the Debian mirror's index, or its signature:\n{stderr}",
            "Choose another mirror. If yours signs with a key of its own, name the key's file "
            "in GPURIG_DEBIAN_KEYRING.",
        )
    if result.returncode != 0:
        problem = f"apt failed with status {result.returncode}:\n{stderr}"
        raise ToolFailed.of("sandbox-failed", problem, "Mend the cause named above.")


def _parse_debs(records: str) -> dict[str, Deb]:
    """Parse the output of `apt-cache show` into packages, by name."""
    debs: dict[str, Deb] = {}
    for record in Deb822.iter_paragraphs(records, use_apt_pkg=False):
        security = record["Filename"].startswith("pool/updates/")
        deb = Deb(
            name=record["Package"],
            version=record["Version"],
            file=record["Filename"].removeprefix("./"),
            size=int(record["Size"]),
            sha256=record["SHA256"],
            suite=SECURITY_SUITE if security else RELEASE_SUITE,
        )
        # If both suites have a package, the release suite's record comes first. It is the one to
        # keep, because its file stays on the mirrors for longer.
        debs.setdefault(deb.name, deb)
    return debs
