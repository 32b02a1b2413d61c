"""Lists the files of a project that belong in an image."""

import os
import posixpath
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from gpurig.findings import BadInput, Finding
from gpurig.spec import ignoring
from gpurig.spec.ignoring import GitFailed, Patterns, read_patterns, verdict

IGNORE_FILE = ".gpurigignore"
MOST_BYTES = 2 * 10**9
MOST_FILES = 100_000
# Always left out without a word, since they differ from one checkout to the next.
_NOISE = r"\.(git|hg|svn|DS_Store)|__pycache__|.*\.swp|.*~|\.gpurig-.*\.partial"
# The same, unless the ignore file brings them back.
_CACHES = r"\.(gpurig-cache|pytest_cache|mypy_cache|ipynb_checkpoints)|.*\.egg-info"
_CREDENTIALS = (
    r"\.(ssh|aws|gnupg|docker|kube|netrc|git-credentials|pypirc|condarc)|pip\.conf|uv\.toml"
)
_SPECIAL_NAME = re.compile(
    rf"(?s)(?P<noise>{_NOISE})|(?P<cache>{_CACHES})|(?P<credentials>{_CREDENTIALS})"
    r"|(?P<whiteout>\.wh\..*)|(?P<variables>\.env)|(?P<output>.*\.(tar|sif|cdx\.json))"
)
_REASONS = {
    "credentials": "it is a home of credentials",
    "whiteout": "in an image, a name that starts with .wh. deletes a file",
    "variables": "such a file often holds secrets",
    "output": "it may be gpurig's own output",
}


@dataclass(frozen=True)
class ProjectFile:
    """A file at `source` on this machine, and its `place` in the image's project folder."""

    place: str
    source: Path


@dataclass
class Listing:
    """What a path holds for the image. The paths are absolute, and text, which is far faster."""

    files: dict[str, os.stat_result] = field(default_factory=dict)
    empty_folders: list[str] = field(default_factory=list)
    # What git sees but the image does not get, with the reason.
    left_out: dict[str, str] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)


def place_of(typed: str) -> str:
    """Return where a path that the spec lists goes within the image's project folder."""
    if typed.startswith(("/", "~")):
        return posixpath.basename(typed)
    return "/".join(part for part in typed.split("/") if part not in (".", ".."))


def list_files(path: Path, place: str, top: Path, left_out: Collection[Path]) -> list[ProjectFile]:
    """Return the files under `path` that belong in the image, placed under `place`."""
    path = path.resolve()
    found = listing_of(path, top, left_out).files
    return [ProjectFile(placed(it, path, place), Path(it)) for it in found]


def placed(file: str, listed: Path, place: str) -> str:
    """Return the place of a file that lies at or below the path `listed`, which goes to `place`."""
    relative = os.fsencode(file.removeprefix(str(listed))).decode(errors="surrogateescape")
    return (place + relative).lstrip("/")


def listing_of(path: Path, top: Path, left_out: Collection[Path]) -> Listing:
    """List a file or a folder. It is never ignored itself, because the spec names it.

    Ignore files count from the folder `top` downwards, and git's from the top of its work tree.
    """
    if path.is_symlink() or not path.is_dir():
        return Listing({str(path): path.lstat()})
    walk, top = _Walk(path, {str(it) for it in left_out}), top.resolve()
    tree, seen = ignoring.work_tree_of(path), None
    above = [str(it) for it in reversed(path.parents) if it.is_relative_to(top)]
    ours = [it for folder in above for it in read_patterns(folder, IGNORE_FILE)]
    try:
        if tree and (tree == path or not ignoring.ignored_by_git(str(tree), [str(path)])):
            seen = ignoring.seen_by_git(str(path))
    except GitFailed as error:
        walk.listing.findings.append(_git_warning(path, error))
        above = [str(it) for it in reversed(path.parents) if tree and it.is_relative_to(tree)]
    gits = [] if seen is not None else [it for f in above for it in read_patterns(f, ".gitignore")]
    walk.enter(str(path), ours, gits, seen)
    return walk.listing


def _git_warning(path: Path, error: GitFailed) -> Finding:
    problem = f"git could not list {path}: {error} Only the .gitignore files were heeded."
    remedy = "Mend that, or the image can lack tracked files and hold ignored ones."
    return Finding("git-not-asked", "warning", problem, remedy)


class _Walk:
    def __init__(self, root: Path, left_out: Collection[str]) -> None:
        self.listing, self._root, self._left_out, self._bytes = Listing(), root, left_out, 0

    def enter(
        self, folder: str, ours: Sequence[Patterns], gits: Sequence[Patterns], seen: set[str] | None
    ) -> None:
        """`seen` is git's own answer. Without one, the patterns `gits` stand in for it."""
        with os.scandir(folder) as found:
            entries = sorted(found, key=lambda it: it.name)
        if not entries:
            self.listing.empty_folders.append(folder)
        ours = [*ours, *read_patterns(folder, IGNORE_FILE)]
        if seen is None:
            gits = [*gits, *read_patterns(folder, ".gitignore")]
        unseen = []
        for entry in entries:
            path, is_folder = entry.path, entry.is_dir(follow_symlinks=False)
            excluded = verdict(ours, path, is_folder) if ours else None
            is_ignored = verdict(gits, path, is_folder) if seen is None else path not in seen
            if excluded or path in self._left_out:
                continue
            if excluded is None and is_ignored:
                unseen += [path] if is_folder and seen is not None else []
            elif not self._is_special(entry, is_wanted=excluded is False):
                self._take(entry, ours, gits, None if is_ignored else seen)
        self._take_empty_folders(folder, unseen)

    def _is_special(self, entry: os.DirEntry[str], is_wanted: bool) -> bool:
        if not (name := _SPECIAL_NAME.fullmatch(entry.name)):
            return False
        kind = str(name.lastgroup)
        if is_wanted and kind in ("cache", "variables", "output"):
            return False
        if kind == "output" and os.path.dirname(entry.path) != str(self._root):
            return False
        if kind in _REASONS:
            self.listing.left_out[entry.path] = _REASONS[kind]
        return True

    def _take(
        self,
        entry: os.DirEntry[str],
        ours: Sequence[Patterns],
        gits: Sequence[Patterns],
        seen: set[str] | None,
    ) -> None:
        path = entry.path
        if entry.is_file() or entry.is_symlink():
            self.listing.files[path] = status = entry.stat(follow_symlinks=False)
            self._bytes += status.st_size
            if self._bytes > MOST_BYTES or len(self.listing.files) > MOST_FILES:
                raise too_much(self._root)
        elif not entry.is_dir():
            self.listing.left_out[path] = "it is a device, a pipe or a socket"
        elif not is_an_environment(path):
            if ignoring.is_work_tree(path):
                try:
                    seen = ignoring.seen_by_git(path)
                except GitFailed as error:
                    seen = None
                    self.listing.findings.append(_git_warning(Path(path), error))
            self.enter(path, ours, gits, seen)

    def _take_empty_folders(self, folder: str, unseen: Sequence[str]) -> None:
        """git lists no folder that has no files, whether it is ignored or not."""
        empty = [leaf for it in unseen for leaf in _empty_leaves(it)]
        empty = [it for it in empty if not _SPECIAL_NAME.fullmatch(os.path.basename(it))]
        ignored = ignoring.ignored_by_git(folder, empty)
        self.listing.empty_folders += [it for it in empty if it not in ignored]


def _empty_leaves(folder: str) -> list[str]:
    """Return the deepest folders of a tree that has no files. Any other tree gives nothing."""
    leaves = []
    for parent, children, files in os.walk(folder):
        if files:
            return []
        leaves += [] if children else [parent]
    return sorted(leaves)


def too_much(path: Path) -> BadInput:
    problem = f"{path} holds over {MOST_FILES:,} files or {MOST_BYTES // 10**9} GB."
    remedy = f"List data and checkpoints in {IGNORE_FILE}, and mount them at run time."
    return BadInput.of("bad-files", problem, remedy)


def is_an_environment(folder: str | Path) -> bool:
    return os.path.exists(f"{folder}/pyvenv.cfg") or os.path.isdir(f"{folder}/conda-meta")
