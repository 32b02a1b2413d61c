"""Pins a git branch or tag to its commit, and packs that commit with its submodules."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from gpurig.credentials import redact, without_credentials
from gpurig.findings import BadInput, ToolFailed
from gpurig.git import run_git
from gpurig.image.entries import Entry, read_staged
from gpurig.lock.model import SOURCE_FOLDER, Archive
from gpurig.lock.sources.archives import store_tar
from gpurig.spec.addresses import expanded, split_ref
from gpurig.store.cache import scratch
from gpurig.store.store import Store

# The user's credentials and mirrors apply, but nothing that would change a file or run a program.
_SETTINGS = {
    "core.autocrlf": "false",
    "core.eol": "lf",
    "core.symlinks": "true",
    "core.attributesFile": os.devnull,
    "core.hooksPath": os.devnull,
    "filter.lfs.process": "",
    "filter.lfs.smudge": "",
    "filter.lfs.required": "false",
}


def pin_repository(
    address: str, name: str | None, day: str | None, store: Store, commit: str | None = None
) -> Archive:
    """Put a tar of git+REPOSITORY@REF into the store, and return its pin.

    With `day`, a branch is taken as it was at the end of that day. `commit` overrides the ref.
    """
    repository, ref = split_ref(address.removeprefix("git+"))
    origin = without_credentials(address)
    store.progress.say(f"Fetching {redact(origin)}")
    with scratch() as folder:
        clone = _Clone(folder, redact(origin))
        clone.git("init", "--quiet")
        clone.git("remote", "add", "--", "origin", expanded(repository))
        commit = clone.fetched(commit or ref or "HEAD", day)
        clone.git("checkout", "--quiet", commit)
        # A repository on this machine may have local submodules. A remote one may not.
        local = ["-c", "protocol.file.allow=always"] if repository.startswith("file:") else []
        clone.git(*local, "submodule", "--quiet", "update", "--init", "--recursive")
        repository_name = (
            without_credentials(repository).rstrip("/").rpartition("/")[2].removesuffix(".git")
        )
        pin = store_tar(_entries(folder), name or repository_name, origin, store)
    return pin.model_copy(update={"commit": commit, "version": commit[:12]})


def _entries(folder: Path) -> Iterator[Entry]:
    for entry in read_staged(folder, SOURCE_FOLDER):
        if ".git" not in entry.path.split("/"):
            yield entry


class _Clone:
    """A temporary clone. `origin` is its address as messages show it."""

    def __init__(self, folder: Path, origin: str) -> None:
        self._folder, self._origin = folder, origin

    def fetched(self, ref: str, day: str | None) -> str:
        """Fetch a branch, tag or commit, and return the full hash of its commit."""
        listed = (line.split() for line in self.git("ls-remote", "origin").splitlines())
        refs = {name for _, name in listed}
        choices = (ref, f"refs/tags/{ref}", f"refs/heads/{ref}")
        if found := next((it for it in choices if it in refs), None):
            moves = day and not found.startswith("refs/tags/")
            self.git("fetch", "--quiet", *([] if moves else ["--depth=1"]), "origin", found)
            before = ["--first-parent", f"--before={day}T23:59:59Z"] if moves else []
            if commit := self.git("rev-list", "-1", *before, "FETCH_HEAD"):
                return commit
            raise self._lacks(f"had no commit yet on {day}", "Name a commit, or change as_of.")
        if re.fullmatch("[0-9a-f]{4,64}", ref):
            with suppress(ToolFailed):  # Not every server serves a single commit.
                self.git("fetch", "--quiet", "--depth=1", "origin", ref)
                return self.git("rev-parse", "FETCH_HEAD^{commit}")
            self.git("fetch", "--quiet", "--tags", "origin")
            with suppress(ToolFailed):
                return self.git("rev-parse", "--verify", f"{ref}^{{commit}}")
        raise self._lacks(f"has no branch, tag or commit {ref}", "Correct it.")

    def _lacks(self, what: str, remedy: str) -> BadInput:
        return BadInput.of("unsolvable", f"{self._origin} {what}.", remedy)

    def git(self, *arguments: str) -> str:
        settings = [word for pair in _SETTINGS.items() for word in ("-c", "=".join(pair))]
        done = run_git(self._folder, *settings, *arguments)
        if done.returncode != 0:
            problem = f"git could not fetch {self._origin}:\n{redact(done.stderr.strip())[-1500:]}"
            remedy = "Check the address, the network and git's credentials."
            raise ToolFailed.of("download-failed", problem, remedy)
        return done.stdout.strip()
