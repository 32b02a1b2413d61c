"""Lists the files of a project that belong in an image."""

import os
import posixpath
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

from pathspec import GitIgnoreSpec

from gpurig.findings import BadInput
from gpurig.spec.text import read_lines

IGNORE_FILE = ".gpurigignore"
MOST_BYTES = 2 * 10**9
MOST_FILES = 100_000
# Always left out, because they hold credentials or differ from one checkout to the next.
_NEVER = GitIgnoreSpec.from_lines(
    [
        *(".git", ".hg", ".svn", "__pycache__", ".DS_Store", "*.swp", "*~", ".gpurig-*.partial"),
        *(".ssh", ".aws", ".gnupg", ".docker", ".kube", ".netrc", ".git-credentials"),
        *(".pypirc", "pip.conf", ".condarc", "uv.toml"),
    ]
)
# Left out unless an ignore file includes them. The first two are gpurig's own output.
_BY_DEFAULT = GitIgnoreSpec.from_lines(
    [
        "/*.tar",
        "/*.cdx.json",
        ".gpurig-cache/",
        ".env",
        "*.egg-info/",
        ".pytest_cache/",
        ".mypy_cache/",
        ".ipynb_checkpoints/",
    ]
)
_Rules = list[tuple[Path, GitIgnoreSpec]]


@dataclass(frozen=True)
class ProjectFile:
    """A file at `source` on this machine, and its `place` in the image's project folder."""

    place: str
    source: Path


def place_of(typed: str) -> str:
    """Return where a path that the spec lists goes within the image's project folder."""
    if typed.startswith(("/", "~")):
        return posixpath.basename(typed)
    return "/".join(part for part in typed.split("/") if part not in (".", ".."))


def list_files(path: Path, place: str, top: Path, left_out: Collection[Path]) -> list[ProjectFile]:
    """Return the files under `path` that belong in the image, placed under `place`.

    The ignore files in `top` and the folders below it apply. `path` itself is never ignored,
    because the spec names it.
    """
    path, top = path.resolve(), top.resolve()
    if not path.is_dir():
        return [ProjectFile(place, path)]
    above = [it for it in reversed(path.parents) if it.is_relative_to(top)]
    rules = [(above[0] if above else path, _BY_DEFAULT)]
    rules += [rule for folder in above for rule in _rules_in(folder)]
    files: list[ProjectFile] = []
    size = 0
    for source in _walk(path, _not_hiding(rules, path), left_out):
        relative = os.fsencode(source.relative_to(path)).decode(errors="surrogateescape")
        files.append(ProjectFile(posixpath.join(place, relative), source))
        size += source.lstat().st_size
        if size > MOST_BYTES or len(files) > MOST_FILES:
            problem = f"{path} holds over {MOST_FILES:,} files or {MOST_BYTES // 10**9} GB."
            remedy = f"List data and checkpoints in {IGNORE_FILE}, and mount them at run time."
            raise BadInput.of("bad-files", problem, remedy)
    return files


def _not_hiding(rules: _Rules, named: Path) -> _Rules:
    """Return the rules without those of any ignore file that excludes the named folder itself."""
    return [rule for rule in rules if rule[0] == named or not _is_ignored(named, [rule])]


def _rules_in(folder: Path) -> _Rules:
    rules = []
    for path in filter(Path.is_file, (folder / ".gitignore", folder / IGNORE_FILE)):
        try:
            rules.append((folder, GitIgnoreSpec.from_lines(read_lines(path.read_bytes()))))
        except ValueError as error:
            raise BadInput.of("bad-files", f"{path}: {error}", "Correct that line.") from None
    return rules


def _walk(folder: Path, rules: _Rules, left_out: Collection[Path]) -> Iterator[Path]:
    rules = rules + _rules_in(folder)
    for child in sorted(folder.iterdir()):
        if child in left_out or _NEVER.match_file(child.name) or _is_ignored(child, rules):
            continue
        if child.is_symlink() or child.is_file():
            yield child
        elif child.is_dir() and not _is_an_environment(child):
            yield from _walk(child, rules, left_out)


def _is_ignored(path: Path, rules: _Rules) -> bool:
    """Return whether the last rule that matches the path excludes it."""
    slash = "/" if path.is_dir() and not path.is_symlink() else ""
    for folder, patterns in reversed(rules):
        verdict = patterns.check_file(f"{path.relative_to(folder)}{slash}").include
        if verdict is not None:
            return verdict
    return False


def _is_an_environment(folder: Path) -> bool:
    return (folder / "pyvenv.cfg").exists() or (folder / "conda-meta").is_dir()
