"""Builds the next environment beside the one in use, and then swaps the two.

Each step judges what is on the disk, not a record of progress, so any run heals a killed one.
"""

from __future__ import annotations

import json
import os
import stat
import tarfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from ansible.module_utils.gpurig_files import (
    STAMP,
    put_in_place,
    remove,
    sha256_of,
    share,
    stamp,
    state_folder,
    walk,
)
from ansible.module_utils.gpurig_zstd import CHUNK_BYTES, ZstdReader

FORMAT = 1


class Wanted(NamedTuple):
    kind: str
    mode: int
    size: int
    content: str  # A file's sha256, or a link's target.
    layer: int
    # Its name in the layer, where that is a hard link to another.
    linked_to: str = ""


class Environment:
    def __init__(self, manifest: str) -> None:
        parsed = json.loads(manifest)
        if parsed["format"] != FORMAT:
            raise OSError(f"these roles read manifests of format {FORMAT}")
        self._manifest = manifest
        self._layers: list[dict[str, Any]] = parsed["layers"]
        self._places: dict[str, str] = parsed["places"]
        self._trees: list[str] = parsed["trees"]
        self._files = {path: Wanted(*row) for path, row in parsed["files"].items()}
        self._state = Path(state_folder(self._trees[0]))

    def plan(self, only_look: bool) -> dict[str, Any]:
        """Stages what the host has already, and names the layers that it lacks."""
        record = self._state / "manifest.json"
        installed = record.read_text() if record.exists() else ""
        trusted, since = _rows(installed), record.stat().st_ctime_ns if installed else 0
        held = {
            path
            for path, wanted in self._files.items()
            if _matches(path, wanted, since if trusted.get(path) == list(wanted[:4]) else 0)
        }
        current = installed == self._manifest and len(held) == len(self._files)
        if only_look:
            absent = [it for path, it in self._files.items() if path not in held]
        elif current:
            self.discard()
            absent = []
        else:
            self._stage(held)
            absent = [it for path, it in self._files.items() if not self._is_staged(path)]
        lacking = {it.layer for it in absent if it.kind == "file"}
        return {"current": current, "lacking": [self._layers[n]["name"] for n in sorted(lacking)]}

    def unpack(self, name: str, packed: str) -> None:
        index = [layer["name"] for layer in self._layers].index(name)
        destinations: dict[str, list[str]] = {}
        for path, wanted in self._files.items():
            if wanted.layer == index and wanted.kind == "file" and not self._is_staged(path):
                destinations.setdefault(wanted.linked_to or path, []).append(path)
        with open(packed, "rb") as source:
            reader: Any = ZstdReader(source)
            for member in tarfile.TarFile(fileobj=reader, encoding="utf-8"):
                if member.isfile() and (paths := destinations.get(self._placed(member.name))):
                    reader.seek(member.offset_data)
                    self._write(paths[0], reader)
                    for path in paths[1:]:
                        share(self._staged(paths[0]), self._staged(path))

    def switch(self) -> list[str]:
        """Returns the folders in which other people's files were set aside."""
        if absent := [path for path in self._files if not self._is_staged(path)]:
            raise OSError(f"{absent[0]} is not staged. Is another run at work on this host?")
        kept = sorted({folder for tree in self._trees for folder in self._keep_strays(tree)})
        for tree in self._trees:
            put_in_place(self._staged(tree), tree)
        (self._state / "next.json").replace(self._state / "manifest.json")
        self.discard()
        # Removing the old tree changed the ctime of every file that the two shared.
        (self._state / "manifest.json").touch()
        return kept

    def discard(self) -> None:
        for tree in self._trees:
            for name in ("next", "next.old", "next.json", "incoming"):
                remove(f"{state_folder(tree)}/{name}")

    def _stage(self, held: set[str]) -> None:
        for tree in self._trees:
            staging = self._staged(tree)
            for entry in walk(staging):
                wanted = self._files.get(tree + entry.path[len(staging) :])
                if wanted is None or not _matches(entry.path, wanted, 0):
                    remove(entry.path)
        for path, wanted in self._files.items():  # A folder comes before what it holds.
            staged = self._staged(path)
            if wanted.kind == "dir":
                os.makedirs(staged, exist_ok=True)
                os.chmod(staged, wanted.mode)
            elif os.path.lexists(staged):
                continue
            elif wanted.kind == "symlink":
                os.symlink(wanted.content, staged)
                stamp(staged)
            elif path in held:
                share(path, staged)
                stamp(staged)
        (self._state / "next.json").write_text(self._manifest)

    def _write(self, path: str, reader: ZstdReader) -> None:
        staged, wanted = self._staged(path), self._files[path]
        with open(staged, "wb") as output:
            for start in range(0, wanted.size, CHUNK_BYTES):
                output.write(reader.read(min(CHUNK_BYTES, wanted.size - start)))
        os.chmod(staged, wanted.mode)
        stamp(staged)

    def _keep_strays(self, tree: str) -> Iterator[str]:
        """What someone added or changed. A project's own output stays where it is."""
        aside = f"{state_folder(tree)}/set-aside/{time.strftime('%Y%m%d-%H%M%S')}"
        for entry in walk(tree):
            is_ours = entry.stat(follow_symlinks=False).st_mtime == STAMP
            if is_ours or entry.is_dir(follow_symlinks=False) or "/__pycache__/" in entry.path:
                continue
            stays = entry.path.startswith(f"{tree}/project/") and self._has_room_for(entry.path)
            kept = self._staged(entry.path) if stays else aside + entry.path[len(tree) :]
            os.makedirs(os.path.dirname(kept), exist_ok=True)
            if not os.path.lexists(kept):
                share(entry.path, kept)
            if not stays:
                yield aside

    def _has_room_for(self, path: str) -> bool:
        above = (self._files.get(str(folder)) for folder in Path(path).parents)
        return path not in self._files and all(it is None or it.kind == "dir" for it in above)

    def _placed(self, name: str) -> str:
        for old, new in self._places.items():
            if name.startswith(f"{old}/"):
                return new + name[len(old) :]
        return name

    def _staged(self, path: str) -> str:
        tree = next(tree for tree in self._trees if f"{path}/".startswith(f"{tree}/"))
        return f"{state_folder(tree)}/next{path[len(tree) :]}"

    def _is_staged(self, path: str) -> bool:
        return os.path.lexists(self._staged(path))


def _rows(manifest: str) -> dict[str, list[Any]]:
    try:
        return {path: row[:4] for path, row in json.loads(manifest)["files"].items()}
    except (ValueError, KeyError):
        return {}


def _matches(path: str, wanted: Wanted, checked_at_ns: int) -> bool:
    """A file is hashed unless the kernel says that it has not changed since it was checked."""
    try:
        status = os.lstat(path)
    except OSError:
        return False
    if wanted.kind == "dir":
        return stat.S_ISDIR(status.st_mode)
    if wanted.kind == "symlink":
        return stat.S_ISLNK(status.st_mode) and os.readlink(path) == wanted.content
    if (status.st_mode, status.st_size) != (stat.S_IFREG | wanted.mode, wanted.size):
        return False
    untouched = status.st_ctime_ns < checked_at_ns and status.st_mtime == STAMP
    return bool(untouched or sha256_of(path) == wanted.content)
