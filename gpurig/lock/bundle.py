"""Reads and writes bundles: plain tars of a lock, its dotfiles and every file that it pins."""

import hashlib
import json
import re
import tarfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib.metadata import version
from itertools import islice
from pathlib import Path

from isal import igzip

from gpurig.findings import BadInput
from gpurig.image.compression import compress
from gpurig.image.entries import Entry, file, opener, read_tar
from gpurig.image.oci import Layer
from gpurig.image.tar_reader import DAMAGE
from gpurig.image.tars import tar_chunks
from gpurig.lock.file import lock_bytes, parse_lock
from gpurig.lock.model import Lock
from gpurig.spec.dotfiles import Dotfile
from gpurig.spec.model import render
from gpurig.store.cache import atomic_write, scratch
from gpurig.store.store import Pinned, Store

# A bundle has format 2 only if it holds a compressed file, which format 1 does not allow.
FORMAT = 2
MOST_MEMBERS = 100_000
# The limit for all members outside store/, which are read into memory. It leaves room for the lock
# and the dotfiles, which may take 20 MB each.
_MAX_DOCUMENT_BYTES = 50_000_000
_INDEX, _SPEC, _LOCK, _DOTFILES, _STORE = (
    "bundle.json",
    "spec.yaml",
    "spec.lock",
    "dotfiles/",
    "store/",
)
_NAME = re.compile(r"\w[\w.-]{0,99}", re.ASCII)


@dataclass(frozen=True)
class Bundle:
    """An open bundle. Its `entries` can be read only until `open_bundle` exits."""

    path: Path
    name: str  # The image's default tag is gpurig:NAME.
    made_by: str  # The release of gpurig that wrote the bundle.
    lock: Lock
    dotfiles: list[Dotfile]
    entries: Mapping[str, Entry]

    def fill(self, store: Store, wanted: Iterable[Pinned]) -> None:
        """Copy into the store each of the `wanted` files that it lacks, checking their hashes.

        Members are looked up by sha256, so a name in the bundle is never used as a path on disk.
        """
        for pinned in store.lacking(wanted):
            name = _STORE + pinned.sha256
            if (entry := self.entries.get(name) or self.entries.get(f"{name}.gz")) is None:
                raise _bad_bundle(self.path, f"it lacks {pinned.file}")
            with entry.open() as content, suppress(*DAMAGE):
                if store.add(pinned, content if entry.path == name else igzip.open(content)):
                    continue
            raise _bad_bundle(self.path, f"{pinned.file} does not match its sha256")


def write_bundle(
    path: Path,
    name: str,
    lock: Lock,
    dotfiles: Sequence[Dotfile],
    files: Iterable[Pinned],
    store: Store,
) -> None:
    """Write a bundle to `path`. The store must already hold all of `files`."""
    documents = [file(_SPEC, render(lock.spec)), file(_LOCK, lock_bytes(lock))]
    documents += [
        file(_DOTFILES + it.path, it.content, 0o755 if it.executable else 0o644) for it in dotfiles
    ]
    files = list(files)
    # A base image, a repository and a project are pinned as plain tars.
    paths = {it.sha256: store.path(it) for it in files if it.file.endswith(".tar")}
    tars = [Layer("", it, path.stat().st_size, opener(path)) for it, path in paths.items()]
    index = {"format": FORMAT if tars else 1, "gpurig": version("gpurig"), "name": name}
    index["sha256"] = {entry.path: entry.sha256() for entry in documents}
    stored = [file(_STORE + it.sha256, store.path(it)) for it in files if it.sha256 not in paths]
    with scratch() as folder, atomic_write(path) as output:
        stored += [file(f"{_STORE}{key}.gz", it.path) for key, it in compress(tars, folder).items()]
        index_entry = file(_INDEX, json.dumps(index, indent=2, sort_keys=True) + "\n")
        output.writelines(tar_chunks([index_entry, *documents, *stored], add_parents=False))


@contextmanager
def open_bundle(path: Path) -> Iterator[Bundle]:
    """Open a bundle, and check its lock and dotfiles. `Bundle.fill` checks the pinned files."""
    if not path.is_file():
        remedy = "Write one with `gpurig bundle`."
        raise BadInput.of("bad-bundle", f"There is no bundle at {path}.", remedy)
    try:
        archive = tarfile.open(path, "r:", encoding="utf-8")  # noqa: SIM115
    except tarfile.TarError:
        raise _bad_bundle(path, "it is not an uncompressed tar") from None
    with archive:
        try:
            bundle = _parse_bundle(path, _checked_entries(archive, path.stat().st_size))
        except (tarfile.TarError, ValueError, RecursionError) as error:
            raise _bad_bundle(path, str(error)) from None
        yield bundle


def _checked_entries(archive: tarfile.TarFile, size: int) -> dict[str, Entry]:
    """Return the regular files of a tar of `size` bytes, by path.

    Raise ValueError if the tar holds a symbolic link or exceeds a limit.
    """
    entries = list(islice(read_tar(archive), MOST_MEMBERS + 1))
    if len(entries) > MOST_MEMBERS:
        raise ValueError(f"it holds over {MOST_MEMBERS:,} files")
    for entry in entries:
        if entry.kind == "symlink":
            raise ValueError(f"{entry.path} is a link")
    if sum(entry.size for entry in entries) > size:
        raise ValueError("its files are bigger than it is")
    if sum(it.size for it in entries if not it.path.startswith(_STORE)) > _MAX_DOCUMENT_BYTES:
        raise ValueError(f"it holds over {_MAX_DOCUMENT_BYTES // 10**6} MB beside {_STORE}")
    return {entry.path: entry for entry in entries if entry.kind == "file"}


def _parse_bundle(path: Path, entries: Mapping[str, Entry]) -> Bundle:
    """Read the index, the lock and the dotfiles. Raise ValueError if one is missing or damaged."""

    def read(name: str) -> bytes:
        if name not in entries or name.startswith(_STORE):
            raise ValueError(f"it lacks {name}")
        with entries[name].open() as content:
            return content.read()

    match json.loads(read(_INDEX)):
        case {"format": int(bundle_format)} if bundle_format > FORMAT:
            problem = f"{path} has format {bundle_format}, and this gpurig reads up to {FORMAT}."
            raise BadInput.of("bad-bundle", problem, "Upgrade gpurig.")
        case {
            "format": 1 | 2,
            "name": str(name),
            "gpurig": str(made_by),
            "sha256": dict(hashes),
        } if _NAME.fullmatch(name) and _LOCK in hashes:
            documents = {document: read(document) for document in sorted(hashes)}
        case _:
            raise ValueError(f"{_INDEX} is damaged")
    for document, content in documents.items():
        if hashlib.sha256(content).hexdigest() != hashes[document]:
            raise ValueError(f"{document} does not match its sha256")
    dotfiles = [
        Dotfile(it.removeprefix(_DOTFILES), content, bool(entries[it].mode & 0o100))
        for it, content in documents.items()
        if it.startswith(_DOTFILES)
    ]
    lock = parse_lock(documents[_LOCK], f"{path}/{_LOCK}")
    return Bundle(path, name, made_by, lock, dotfiles, entries)


def _bad_bundle(path: Path, reason: str) -> BadInput:
    remedy = "Copy it again, or write a new one with `gpurig bundle`."
    return BadInput.of("bad-bundle", f"{path} is not a sound bundle: {reason}.", remedy)
