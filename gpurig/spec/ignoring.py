"""Tells what is ignored: git itself in a work tree, and a library's matcher for other patterns."""

import os
import posixpath
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from gpurig.git import run_git
from gpurig.text import decode

if TYPE_CHECKING:
    from dulwich.ignore import Pattern

MOST_BYTES = 1_000_000


class GitFailed(Exception):
    """A folder is in a work tree, but git gave this reason for not reading it."""


@dataclass(frozen=True)
class Patterns:
    """Those of one ignore file. `folder` is the path of its folder, with a final slash."""

    folder: str
    patterns: Sequence["Pattern"]


def read_patterns(folder: str, name: str) -> list[Patterns]:
    """Return the patterns of the file of this name in a folder, or nothing if it has none."""
    if not os.path.isfile(path := os.path.join(folder, name)):
        return []
    from dulwich.ignore import IgnoreFilter, read_ignore_patterns  # Slow, and often not needed.

    with open(path, "rb") as file:
        raw = file.read(MOST_BYTES)
    # git matches bytes. A file that an editor saved in another encoding is meant as its text.
    lines = dict.fromkeys([raw.removeprefix(b"\xef\xbb\xbf"), decode(raw).encode()])
    read = (it for text in lines for it in read_ignore_patterns(text.splitlines()))  # type: ignore[arg-type]
    return [Patterns(os.path.join(folder, ""), IgnoreFilter(read).patterns)]


def verdict(files: Sequence[Patterns], path: str, is_folder: bool) -> bool | None:
    """Return whether the last pattern that matches a path excludes it, or None if none does."""
    for file in reversed(files):
        relative = os.fsencode(path.removeprefix(file.folder))
        for pattern in reversed(file.patterns):
            if pattern.matches(relative, is_folder):
                return pattern.is_exclude
    return None


def work_tree_of(folder: Path) -> Path | None:
    return next((it for it in (folder, *folder.parents) if is_work_tree(str(it))), None)


def is_work_tree(folder: str) -> bool:
    return os.path.isfile(f"{folder}/.git") or os.path.isfile(f"{folder}/.git/HEAD")


def seen_by_git(folder: str) -> set[str]:
    """Return the files that are tracked, or untracked and not ignored, and the folders above them.

    The paths start with `folder`. A submodule is listed as its folder alone.
    """
    listed = _git(folder, "ls-files", "-z", "--cached", "--others", "--exclude-standard")
    seen = {f"{folder}/{it}" for it in listed.replace("/\0", "\0").split("\0") if it}
    parents = {it.rpartition("/")[0] for it in seen}
    while parents := parents - seen - {folder}:
        seen |= parents
        parents = set(map(posixpath.dirname, parents))
    return seen


def ignored_by_git(folder: str, paths: Sequence[str]) -> set[str]:
    """Return those of the paths within the work tree that git ignores, if they are not tracked."""
    relative = {f"./{os.path.relpath(it, folder)}": it for it in paths}
    given = os.fsencode("\0".join(relative))
    said = _git(folder, "check-ignore", "-z", "--stdin", given=given) if paths else ""
    return {relative[it] for it in said.split("\0") if it}


def _git(folder: str, *arguments: str, given: bytes = b"") -> str:
    done = run_git(Path(folder), *arguments, given=given)
    if done.returncode not in (0, 1):  # check-ignore gives 1 if nothing is ignored.
        raise GitFailed(done.stderr.strip().partition("\n")[0].removeprefix("fatal: "))
    return done.stdout
