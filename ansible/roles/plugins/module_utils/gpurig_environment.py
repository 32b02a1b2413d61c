"""Builds the next environment beside the one in use, and then swaps the two.

Each step inspects the disk instead of a record of progress, so any run recovers from a killed one.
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


class ManifestEntry(NamedTuple):
    """What the manifest says that one path must be."""

    kind: str
    mode: int
    size: int
    content: str  # A file's sha256, or a link's target.
    layer: int
    # If the file is a hard link, the path of the file in the layer that it links to.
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
        self._files = {path: ManifestEntry(*row) for path, row in parsed["files"].items()}
        self._state = Path(state_folder(self._trees[0]))

    def plan(self, check_mode: bool) -> dict[str, Any]:
        """Stages the files that the host already has, and names the layers still needed."""
        record = self._state / "manifest.json"
        installed = record.read_text() if record.exists() else ""
        trusted, since = _rows(installed), record.stat().st_ctime_ns if installed else 0
        present = {
            path
            for path, expected in self._files.items()
            if _matches(path, expected, since if trusted.get(path) == list(expected[:4]) else 0)
        }
        current = installed == self._manifest and len(present) == len(self._files)
        if check_mode:
            absent = [it for path, it in self._files.items() if path not in present]
        elif current:
            self.discard()
            absent = []
        else:
            self._stage(present)
            absent = [it for path, it in self._files.items() if not self._is_staged(path)]
        lacking = {it.layer for it in absent if it.kind == "file"}
        return {"current": current, "lacking": [self._layers[n]["name"] for n in sorted(lacking)]}

    def unpack(self, name: str, packed: str) -> None:
        """Stages the files of one layer that are not staged yet, from its compressed tar."""
        index = [layer["name"] for layer in self._layers].index(name)
        destinations: dict[str, list[str]] = {}
        for path, expected in self._files.items():
            if expected.layer == index and expected.kind == "file" and not self._is_staged(path):
                destinations.setdefault(expected.linked_to or path, []).append(path)
        with open(packed, "rb") as source:
            reader: Any = ZstdReader(source)
            for member in tarfile.TarFile(fileobj=reader, encoding="utf-8"):
                if member.isfile() and (paths := destinations.get(self._placed(member.name))):
                    reader.seek(member.offset_data)
                    self._write(paths[0], reader)
                    for path in paths[1:]:
                        share(self._staged(paths[0]), self._staged(path))

    def switch(self) -> list[str]:
        """Swaps the staged trees in, and returns the folders where users' files were set aside."""
        if absent := [path for path in self._files if not self._is_staged(path)]:
            raise OSError(f"{absent[0]} is not staged. Is another run at work on this host?")
        kept = sorted({folder for tree in self._trees for folder in self._save_user_files(tree)})
        for tree in self._trees:
            put_in_place(self._staged(tree), tree)
        (self._state / "next.json").replace(self._state / "manifest.json")
        self.discard()
        # Removing the old tree changed the ctime of every file that the two shared.
        (self._state / "manifest.json").touch()
        return kept

    def discard(self) -> None:
        """Removes everything that was staged or received."""
        for tree in self._trees:
            for name in ("next", "next.old", "next.json", "incoming"):
                remove(f"{state_folder(tree)}/{name}")

    def _stage(self, present: set[str]) -> None:
        for tree in self._trees:
            staging = self._staged(tree)
            for entry in walk(staging):
                expected = self._files.get(tree + entry.path[len(staging) :])
                if expected is None or not _matches(entry.path, expected, 0):
                    remove(entry.path)
        for path, expected in self._files.items():  # Folders come before their contents.
            staged = self._staged(path)
            if expected.kind == "dir":
                os.makedirs(staged, exist_ok=True)
                os.chmod(staged, expected.mode)
            elif os.path.lexists(staged):
                continue
            elif expected.kind == "symlink":
                os.symlink(expected.content, staged)
                stamp(staged)
            elif path in present:
                share(path, staged)
                stamp(staged)
        (self._state / "next.json").write_text(self._manifest)

    def _write(self, path: str, reader: ZstdReader) -> None:
        staged, expected = self._staged(path), self._files[path]
        with open(staged, "wb") as output:
            for start in range(0, expected.size, CHUNK_BYTES):
                output.write(reader.read(min(CHUNK_BYTES, expected.size - start)))
        os.chmod(staged, expected.mode)
        stamp(staged)

    def _save_user_files(self, tree: str) -> Iterator[str]:
        """Saves the files that a user added or changed, and yields the folder that they go to.

        Files added under `project` are carried into the next environment instead.
        """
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


def _matches(path: str, expected: ManifestEntry, checked_at_ns: int) -> bool:
    """Returns whether the path is as the manifest says.

    A file is hashed unless its ctime shows that it has not changed since `checked_at_ns`.
    """
    try:
        status = os.lstat(path)
    except OSError:
        return False
    if expected.kind == "dir":
        return stat.S_ISDIR(status.st_mode)
    if expected.kind == "symlink":
        return stat.S_ISLNK(status.st_mode) and os.readlink(path) == expected.content
    if (status.st_mode, status.st_size) != (stat.S_IFREG | expected.mode, expected.size):
        return False
    untouched = status.st_ctime_ns < checked_at_ns and status.st_mtime == STAMP
    return bool(untouched or sha256_of(path) == expected.content)
