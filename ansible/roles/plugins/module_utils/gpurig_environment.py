"""Builds the next environment beside the one in use, and then swaps the two.

Each step inspects the disk instead of a record of progress, so any run recovers from a killed one.
The folder beside a tree holds `next`, which is being staged, and `previous`, which it replaced.
"""

from __future__ import annotations

import json
import os
import stat
import tarfile
import time
from collections.abc import Container, Iterable, Iterator, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple, cast

from ansible.module_utils.gpurig_files import (
    STAMP,
    flush_to_disk,
    put_in_place,
    read_record,
    remove,
    remove_empty_folders,
    sha256_of,
    share,
    stamp,
    state_folder,
    walk,
)
from ansible.module_utils.gpurig_zstd import ZstdReader

FORMAT = 1
_WORTH_FLUSHING_BYTES = 1_000_000
# For each generation, the names of its manifest and of what the other roles need to know of it.
CURRENT = ("manifest.json", "settings.json")
NEXT = ("next.json", "next-settings.json")
PREVIOUS = ("previous.json", "previous-settings.json")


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
        self.trees: list[str] = parsed["trees"]
        self._files = {path: ManifestEntry(*row) for path, row in parsed["files"].items()}
        self._state_folders = {tree: state_folder(tree) for tree in self.trees}
        self._state = Path(state_folder(self.trees[0]))

    def plan(self, check_mode: bool, settings: dict[str, Any]) -> dict[str, Any]:
        """Stages the files that the host already has, and names the layers still needed.

        `installed` says that the environment in use was made from this manifest, `drift` how it
        differs from the one that it was made from, and `current` that there is nothing to do.
        """
        record = self._state / CURRENT[0]
        installed, since = _rows(record), record.stat().st_ctime_ns if record.exists() else 0
        kept = {path for path, it in self._files.items() if installed.get(path) == list(it[:4])}
        sources = {
            path: path
            for path, expected in self._files.items()
            if _matches(path, expected, since if path in kept else 0)
        }
        drift = [
            f"{path} {'was changed' if os.path.lexists(path) else 'is missing'}"
            for path in kept - sources.keys()
        ] + [f"{path} was added" for path in self._added_files(installed)]
        is_installed = self._is_installed()
        current = is_installed and not drift
        if not current:
            sources.update(self._in_previous(self._files.keys() - sources.keys()))
        if not check_mode:
            if current:
                self.discard()
            else:
                self._stage(sources)
            _write_if_changed(self._state / (CURRENT if current else NEXT)[1], json.dumps(settings))
        lacking = {
            expected.layer
            for path, expected in self._files.items()
            if expected.kind == "file"
            and path not in sources
            and (check_mode or not self._is_staged(path))
        }
        names = [self._layers[index]["name"] for index in sorted(lacking)]
        return {
            "current": current,
            "installed": is_installed,
            "lacking": names,
            "drift": sorted(drift),
        }

    def unpack(self, name: str, packed: str) -> None:
        """Stages the files of one layer that are not staged yet, from its compressed tar."""
        index = [layer["name"] for layer in self._layers].index(name)
        destinations: dict[str, list[str]] = {}
        for path, expected in self._files.items():
            if expected.layer == index and expected.kind == "file" and not self._is_staged(path):
                destinations.setdefault(expected.linked_to or path, []).append(path)
        with open(packed, "rb") as source, closing(ZstdReader(source)) as reader:
            for member in tarfile.TarFile(fileobj=cast(Any, reader), encoding="utf-8"):
                if member.isfile() and (paths := destinations.get(self._placed(member.name))):
                    reader.seek(member.offset_data)
                    self._write(paths[0], reader)
                    for path in paths[1:]:
                        share(self._staged(paths[0]), self._staged(path))

    def switch(self) -> list[str]:
        """Swaps the staged trees in, and returns the folders where users' files were set aside."""
        if absent := [path for path in self._files if not self._is_staged(path)]:
            raise OSError(f"{absent[0]} is not staged. Is another run at work on this host?")
        installed, is_repair = _rows(self._state / CURRENT[0]), self._is_installed()
        aside = {it for tree in self.trees for it in self._save_user_files(tree, installed)}
        if not is_repair:
            self._forget_previous()
        # Without this, a power cut could leave the new names on the disk without their contents.
        for tree in self.trees:
            flush_to_disk(state_folder(tree))
        for tree in self.trees:
            put_in_place(self._staged(tree), tree)
        if installed and not is_repair:
            self._keep_as_previous()
        for staged, name in zip(NEXT, CURRENT):
            (self._state / staged).replace(self._state / name)
        self.discard()
        # Removing an old tree changed the ctime of every file that the two shared.
        (self._state / CURRENT[0]).touch()
        return sorted(aside)

    def discard(self) -> None:
        """Removes everything that was staged or received."""
        for tree in self.trees:
            for name in ("next", "next.old", "incoming", *NEXT):
                remove(f"{state_folder(tree)}/{name}")

    def uninstall(self) -> list[str]:
        """Removes every generation, and returns the users' files, which stay where they are."""
        self.discard()
        self._forget_previous()
        theirs = []
        for tree in self.trees:
            for entry in walk(tree):
                if entry.is_dir(follow_symlinks=False):
                    if entry.path in self._files or entry.name == "__pycache__":
                        remove_empty_folders([entry.path])
                elif self._is_users(entry, self._files):
                    theirs.append(entry.path)
                else:
                    remove(entry.path)
            if os.path.isdir(aside := f"{state_folder(tree)}/set-aside"):
                theirs.append(aside)
            remove_empty_folders([tree, state_folder(tree)])
        return sorted(theirs)

    def _is_installed(self) -> bool:
        record = self._state / CURRENT[0]
        return record.exists() and record.read_text() == self._manifest

    def _in_previous(self, paths: Iterable[str]) -> Iterator[tuple[str, str]]:
        """Yields each of the paths that the previous environment has intact, with its place."""
        for path in paths:
            if _matches(place := self._beside(path, "previous"), self._files[path], 0):
                yield path, place

    def _forget_previous(self) -> None:
        for name in PREVIOUS:
            remove(str(self._state / name))
        for tree in self.trees:
            remove(self._beside(tree, "previous"))

    def _keep_as_previous(self) -> None:
        """Keeps the trees that were swapped out, for a rollback and for the jobs that use them."""
        for tree in self.trees:
            if os.path.exists(self._staged(tree)):
                os.rename(self._staged(tree), self._beside(tree, "previous"))
        for name, kept in zip(CURRENT, PREVIOUS):
            if (self._state / name).exists():
                share(str(self._state / name), str(self._state / kept))

    def _stage(self, sources: Mapping[str, str]) -> None:
        for tree in self.trees:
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
            elif path in sources:
                share(sources[path], staged)
                stamp(staged)
        (self._state / NEXT[0]).write_text(self._manifest)

    def _write(self, path: str, reader: ZstdReader) -> None:
        staged, expected = self._staged(path), self._files[path]
        with open(staged, "wb") as output:
            output.writelines(reader.pieces(expected.size))
            if expected.size > _WORTH_FLUSHING_BYTES:
                # This starts writing it to the disk, for which `switch` would have to wait.
                os.posix_fadvise(output.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        os.chmod(staged, expected.mode)
        stamp(staged)

    def _added_files(self, installed: Container[str]) -> Iterator[str]:
        """Yields the files that someone added, except those under `project`, which may stay."""
        for tree in self.trees:
            for entry in walk(tree):
                is_new = entry.path not in installed and entry.path not in self._files
                if is_new and self._is_users(entry, installed) and not self._stays(entry, tree):
                    yield entry.path

    def _is_users(self, entry: os.DirEntry[str], installed: Container[str]) -> bool:
        """Returns whether the entry is a file that someone added or changed."""
        if entry.is_dir(follow_symlinks=False) or "/__pycache__/" in entry.path:
            return False
        # A copy of one of our files can have our time too.
        is_copy = bool(installed) and entry.path not in installed and entry.path not in self._files
        return is_copy or entry.stat(follow_symlinks=False).st_mtime != STAMP

    def _save_user_files(self, tree: str, installed: Container[str]) -> Iterator[str]:
        """Saves the files that a user added or changed, and yields the folder that they go to.

        Files added under `project` are carried into the next environment instead.
        """
        aside = f"{state_folder(tree)}/set-aside/{time.strftime('%Y%m%d-%H%M%S')}"
        for entry in walk(tree):
            if not self._is_users(entry, installed):
                continue
            stays = self._stays(entry, tree)
            kept = self._staged(entry.path) if stays else aside + entry.path[len(tree) :]
            os.makedirs(os.path.dirname(kept), exist_ok=True)
            if not os.path.lexists(kept):
                share(entry.path, kept)
            if not stays:
                yield aside

    def _stays(self, entry: os.DirEntry[str], tree: str) -> bool:
        """Returns whether a user's file is under `project`, and in the way of none of ours."""
        if not entry.path.startswith(f"{tree}/project/") or entry.path in self._files:
            return False
        above = (self._files.get(str(folder)) for folder in Path(entry.path).parents)
        return all(it is None or it.kind == "dir" for it in above)

    def _placed(self, name: str) -> str:
        for old, new in self._places.items():
            if name.startswith(f"{old}/"):
                return new + name[len(old) :]
        return name

    def _staged(self, path: str) -> str:
        return self._beside(path, "next")

    def _beside(self, path: str, generation: str) -> str:
        for tree, folder in self._state_folders.items():
            if path == tree or path.startswith(f"{tree}/"):
                return f"{folder}/{generation}{path[len(tree) :]}"
        raise OSError(f"{path} lies outside the environment")

    def _is_staged(self, path: str) -> bool:
        return os.path.lexists(self._staged(path))


def _rows(manifest: Path) -> dict[str, list[Any]]:
    return {path: row[:4] for path, row in read_record(manifest).get("files", {}).items()}


def _write_if_changed(path: Path, text: str) -> None:
    if not path.exists() or path.read_text() != text:
        path.write_text(text)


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
