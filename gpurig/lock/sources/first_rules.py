"""Chooses and packs a project's files for a lock that lacks the feature `exact-files`.

Such a lock pins a hash of the result, so these rules never change, although they can take a file
that git ignores and leave out one that it tracks.
"""

import os
import posixpath
import re
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from pathspec import GitIgnoreSpec

from gpurig.credentials import without_credentials
from gpurig.findings import BadInput
from gpurig.image.entries import Entry, directory, file, from_disk, symlink
from gpurig.lock.model import SOURCE_FOLDER
from gpurig.spec import requirements
from gpurig.spec.local_paths import listed_files, local_sources, own_files
from gpurig.spec.project import Project
from gpurig.spec.project_files import (
    IGNORE_FILE,
    MOST_BYTES,
    MOST_FILES,
    ProjectFile,
    is_an_environment,
    too_much,
)
from gpurig.spec.text import normalized_lines, read_lines

_LISTS_PACKAGES = re.compile(r"(.*(requirements|constraints).*\.(txt|in)|environment.*\.ya?ml)")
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


def source_listing(project: Project) -> list[list[ProjectFile]]:
    """Return the files of each local path that the lock pins, without reading their content."""
    paths = [*local_sources(project).values(), *listed_files(project)]
    return [_files(project, path, "") for path in paths]


def project_entries(project: Project) -> Iterator[Entry]:
    """Yield the tar entries of the files that go into the image's project folder."""
    listed = listed_files(project).items()
    return _entries(project, (it for path, place in listed for it in _files(project, path, place)))


def folder_entries(project: Project, folder: Path) -> Iterator[Entry]:
    """Yield the tar entries of a local source folder."""
    return _entries(project, _files(project, folder, ""))


def _files(project: Project, path: Path, place: str) -> list[ProjectFile]:
    return _list(path, place, project.spec_path.parent, own_files(project))


def _entries(project: Project, files: Iterable[ProjectFile]) -> Iterator[Entry]:
    yield directory(SOURCE_FOLDER)
    for it in files:
        path = f"{SOURCE_FOLDER}/{it.place}"
        if it.source.is_symlink():
            yield symlink(path, from_disk(os.readlink(it.source)))
        else:
            yield file(path, _content(project, it.source), _mode(it.source))


def _mode(path: Path) -> int:
    """Execute bits do not survive every checkout or copy, so the content decides."""
    with path.open("rb") as content:
        return 0o755 if content.read(4).startswith((b"#!", b"\x7fELF")) else 0o644


def _content(project: Project, path: Path) -> Path | bytes:
    """Return the file, or its text without credentials if it lists packages and has any.

    That text is normalized as well, because saved locks pin exactly those bytes.
    """
    is_list = path in project.requirements.files or _LISTS_PACKAGES.fullmatch(path.name)
    if not is_list or path.stat().st_size > requirements.MOST_BYTES:
        return path
    text = "\n".join(normalized_lines(path.read_bytes()))
    return path if without_credentials(text) == text else without_credentials(text).encode()


def _list(path: Path, place: str, top: Path, left_out: Collection[Path]) -> list[ProjectFile]:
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
            raise too_much(path)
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
        elif child.is_dir() and not is_an_environment(child):
            yield from _walk(child, rules, left_out)


def _is_ignored(path: Path, rules: _Rules) -> bool:
    """Return whether the last rule that matches the path excludes it."""
    slash = "/" if path.is_dir() and not path.is_symlink() else ""
    for folder, patterns in reversed(rules):
        verdict = patterns.check_file(f"{path.relative_to(folder)}{slash}").include
        if verdict is not None:
            return verdict
    return False
