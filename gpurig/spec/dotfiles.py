"""Reads a folder of dotfiles as the files that a home folder gets."""

import hashlib
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from gpurig.findings import BadInput

MOST_BYTES = 20_000_000
MOST_FILES = 10_000
_NEVER_COPIED = re.compile(r"\.git|\.hg|\.svn|\.DS_Store|__pycache__|.*\.swp|.*~")
_NOT_A_DOTFILE = re.compile(r"(readme|licen[cs]e).*", re.IGNORECASE)
_SECRETS = (".ssh", ".aws", ".gnupg", ".netrc", ".git-credentials", ".pypirc", ".docker", ".kube")


@dataclass(frozen=True)
class Dotfile:
    path: str
    content: bytes
    executable: bool

    @property
    def sha256(self) -> str:
        return hashlib.sha256(self.content).hexdigest()


def read_dotfiles(folder: Path) -> list[Dotfile]:
    """Return the folder's files. A top-level name gets a leading dot if it lacks one."""
    sources: dict[str, Path] = {}
    size = 0
    for source in _files(folder):
        relative = os.fsencode(source.relative_to(folder)).decode(errors="replace")
        if _NOT_A_DOTFILE.fullmatch(relative):
            continue
        path = relative if relative.startswith(".") else f".{relative}"
        if path.split("/")[0] in _SECRETS:
            problem = f"{source} would put credentials into the image."
            raise _refusal(problem, "Move it out of the folder, and mount it at run time.")
        if path in sources:
            raise _refusal(f"{sources[path]} and {source} would both be ~/{path}.", "Keep one.")
        sources[path] = source
        size += source.stat().st_size
        if size > MOST_BYTES or len(sources) > MOST_FILES:
            problem = f"{folder} holds over {MOST_FILES:,} files or {MOST_BYTES // 10**6} MB."
            raise _refusal(problem, "Name a folder that holds only dotfiles.")
    return [_read(path, source) for path, source in sorted(sources.items())]


def _files(folder: Path, ancestors: tuple[Path, ...] = ()) -> Iterator[Path]:
    """Yield every file, following links, because their targets would not exist in the image."""
    if folder.resolve() in ancestors:
        raise _refusal(f"{folder} links to a folder that holds it.", "Remove the link.")
    for child in sorted(folder.iterdir()):
        if _NEVER_COPIED.fullmatch(child.name):
            continue
        if child.is_dir():
            yield from _files(child, (*ancestors, folder.resolve()))
        elif child.is_file():
            yield child
        else:
            raise _refusal(f"{child} is a broken link or a special file.", "Remove it.")


def _read(path: str, source: Path) -> Dotfile:
    content = source.read_bytes()
    if b"\0" not in content:
        # Neither vim nor bash can read a file with a byte-order mark or CRLF.
        content = content.removeprefix(b"\xef\xbb\xbf").replace(b"\r\n", b"\n")
    # Execute bits do not survive every checkout or copy, so the content decides.
    return Dotfile(path, content, executable=content.startswith((b"#!", b"\x7fELF")))


def _refusal(problem: str, remedy: str) -> BadInput:
    return BadInput.of("bad-dotfiles", problem, remedy)
