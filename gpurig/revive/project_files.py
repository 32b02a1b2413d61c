"""Fetches a project that is given by its address, and chooses which of its files an image gets."""

import math
import re
from collections.abc import Iterator
from pathlib import Path

from gpurig.credentials import redact, without_credentials
from gpurig.findings import BadInput, ToolFailed
from gpurig.git import run_git
from gpurig.progress import Progress
from gpurig.revive.evidence import Project
from gpurig.spec.addresses import is_ref, split_ref
from gpurig.spec.locate import LOCAL_SPEC, lock_path
from gpurig.spec.project_files import list_files

# Anything larger that has no code is taken for data, which belongs in a mount.
MOST_BYTES = 200_000_000


def folder_for(address: str) -> Path:
    """Return the folder that `git clone` would make."""
    name = without_credentials(split_ref(address)[0]).rstrip("/").rpartition("/")[2]
    if not re.fullmatch(r"\w[\w.+-]*", name := name.removesuffix(".git")):
        problem = f"{redact(address)} does not end in a repository's name."
        raise BadInput.of("bad-flag", problem, "Clone it yourself, and give --from the folder.")
    return Path(name)


def clone(address: str, progress: Progress) -> Path:
    """Clone ADDRESS or ADDRESS@REF here, with its history, unless an earlier run has done so."""
    (repository, ref), folder = split_ref(address), folder_for(address)
    if ref and not is_ref(ref):
        raise BadInput.of("bad-flag", f"{ref!r} is not a branch, tag or commit.", "Correct it.")
    if folder.exists():
        _require_same_clone(folder, repository, ref)
        return folder
    progress.say(f"Cloning {redact(repository)} into {folder}")
    _git(Path.cwd(), "clone", "--quiet", "--", repository, str(folder))
    if ref:
        _git(folder, "checkout", "--quiet", ref, "--")
    if run_git(folder, "submodule", "--quiet", "update", "--init", "--recursive").returncode:
        progress.say("Its submodules could not be fetched, so it is tried without them")
    return folder


def _require_same_clone(folder: Path, repository: str, ref: str | None) -> None:
    is_clone = (folder / ".git").exists()
    origin = run_git(folder, "config", "remote.origin.url").stdout.strip() if is_clone else ""
    heads = run_git(folder, "rev-parse", "HEAD", f"{ref or 'HEAD'}^{{commit}}") if origin else None
    if origin != repository or not heads or len(set(heads.stdout.split())) != 1:
        problem = f"{folder} exists, and is not that version of {redact(repository)}."
        raise BadInput.of("bad-flag", problem, "Move it away, or give --from that folder.")


def _git(folder: Path, *arguments: str) -> None:
    if (done := run_git(folder, *arguments)).returncode:
        problem = f"git {arguments[0]} failed:\n{redact(done.stderr.strip())[-1500:]}"
        remedy = "Check the address, the network and git's credentials."
        raise ToolFailed.of("download-failed", problem, remedy)


def files_for_the_image(project: Project) -> tuple[str, ...]:
    """Return the spec's `files`: the whole folder, or else its parts without the large data."""
    holders = {str(parent) for it in project.ending(".py") for parent in Path(it).parents}
    return tuple(_parts(project.folder, Path(), holders))


def _parts(top: Path, inside: Path, holders: set[str]) -> Iterator[str]:
    if _size(top / inside, top) <= MOST_BYTES:
        yield str(inside)
    elif str(inside) in holders:
        own = (LOCAL_SPEC.name, lock_path(LOCAL_SPEC).name, "__pycache__")
        for child in sorted((top / inside).iterdir()):
            is_environment = (child / "pyvenv.cfg").exists() or (child / "conda-meta").exists()
            if not (
                child.name[0] == "." or child.name in own or child.is_symlink() or is_environment
            ):
                yield from _parts(top, inside / child.name, holders)


def _size(path: Path, top: Path) -> float:
    try:
        return sum(it.source.lstat().st_size for it in list_files(path, "", top, ()))
    except BadInput:
        return math.inf
