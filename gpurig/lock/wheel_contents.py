"""Finds the files that two wheels share, and the system libraries that they load."""

import posixpath
import re
import shutil
import tempfile
import zipfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import combinations

from elftools.common.exceptions import ELFError
from elftools.elf.dynamic import DynamicSegment
from elftools.elf.elffile import ELFFile

from gpurig.compat.tables import apt_package_with
from gpurig.frameworks import PACKAGES
from gpurig.lock.model import Overlap, Wheel
from gpurig.store.cache import cache_folder
from gpurig.store.store import Store

# `verify` and `audit` cover the frameworks and their GPU libraries, so a lock need not wait for
# their gigabytes to download.
_KNOWN = re.compile(
    "|".join(
        [*(re.escape(it.distribution) for it in PACKAGES.values()), "triton|nvidia-.*|cuda-.*"]
    )
)
_ABI = re.compile(r"\.(?:cpython-[^./]+|abi3)(?=\.so$)")
_DATA = re.compile(r"^[^/]+\.data/(?:purelib|platlib)/")


def worth_reading(wheels: Sequence[Wheel]) -> list[Wheel]:
    return [wheel for wheel in wheels if not _KNOWN.fullmatch(wheel.name)]


def module_file(member: str) -> str:
    """Its place in site-packages. One module's builds count as one file, whatever their ABI."""
    return _ABI.sub("", _DATA.sub("", member))


def overlaps(wheels: Sequence[Wheel], store: Store) -> tuple[Overlap, ...]:
    """The longer name wins, as that is the special build: headless, contrib, gpu or simd."""
    owners: dict[str, dict[str, int]] = defaultdict(dict)
    for wheel in sorted(wheels, key=lambda it: (-len(it.name), it.name)):
        with suppress(zipfile.BadZipFile), zipfile.ZipFile(store.path(wheel)) as archive:
            for member in archive.infolist():
                if not member.is_dir() and not member.filename.endswith(".pyc"):
                    owners[module_file(member.filename)][wheel.name] = member.CRC
    shared = defaultdict(list)
    for path, contents in owners.items():
        for winner, loser in combinations(contents, 2):
            if contents[winner] != contents[loser]:
                shared[winner, loser].append(path)
    return tuple(
        Overlap(winner=winner, loser=loser, count=len(paths), example=min(paths, key=_telling))
        for (winner, loser), paths in sorted(shared.items())
    )


def _telling(path: str) -> tuple[bool, int, str]:
    return not path.endswith((".so", ".py")), path.count("/"), path


def system_libraries(
    wheels: Sequence[Wheel], shared: Sequence[Overlap], store: Store
) -> dict[str, str]:
    """Those whose Debian package is known, each with a wheel that loads it."""
    by_name = {wheel.name: wheel for wheel in wheels}
    found: dict[str, str] = {}
    for wheel in wheels:
        with suppress(zipfile.BadZipFile, ELFError), zipfile.ZipFile(store.path(wheel)) as archive:
            lost = files_of([by_name[it.winner] for it in shared if it.loser == wheel.name], store)
            found |= {it: wheel.name for it in _loaded(archive, lost) if apt_package_with(it)}
    return found


def files_of(wheels: Sequence[Wheel], store: Store) -> set[str]:
    files: set[str] = set()
    for wheel in wheels:
        with zipfile.ZipFile(store.path(wheel)) as archive:
            files.update(map(module_file, archive.namelist()))
    return files


def _loaded(archive: zipfile.ZipFile, lost: set[str]) -> Iterator[str]:
    """From the extension modules on, so that a plug-in that nothing loads does not count."""
    members = [it for it in archive.namelist() if re.search(r"\.so(\.[0-9.]+)?$", it)]
    own = {posixpath.basename(member): member for member in members}
    pending = [
        member
        for member in members
        if module_file(member) not in lost
        and (not posixpath.basename(member).startswith("lib") or member.count("/") <= 1)
    ]
    seen = set(pending)
    while pending:
        for library in _needed(archive, pending.pop()):
            if library not in own:
                yield library
            elif own[library] not in seen:
                seen.add(own[library])
                pending.append(own[library])


def _needed(archive: zipfile.ZipFile, member: str) -> list[str]:
    with archive.open(member) as content, tempfile.TemporaryFile(dir=cache_folder("tmp")) as copy:
        shutil.copyfileobj(content, copy)
        segments = (it for it in ELFFile(copy).iter_segments() if isinstance(it, DynamicSegment))
        return [vars(tag)["needed"] for it in segments for tag in it.iter_tags("DT_NEEDED")]
