"""Turns listed files and folders into the entries of one tar, and says what is amiss with them."""

import json
import os
import stat
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path

from gpurig.credentials import has_credentials, without_credentials
from gpurig.findings import BadInput, Finding
from gpurig.findings.messages import some
from gpurig.image.entries import Entry, directory, file, from_disk, opener, symlink
from gpurig.lock.model import SOURCE_FOLDER, json_sha256
from gpurig.lock.sources.archives import tar_sha256
from gpurig.lock.sources.secrets import credential_in
from gpurig.spec.local_paths import listing, own_files, stamp_of
from gpurig.spec.project import Project
from gpurig.spec.project_files import IGNORE_FILE, placed
from gpurig.store.cache import atomic_write, cache_folder, mark_used
from gpurig.text import decode


@dataclass(frozen=True)
class Summary:
    sha256: str
    findings: list[Finding]


class Tree:
    """Each of `paths` is on this machine, and has a place in the tar.

    git keeps no empty folder, so a clone gets the same tar only from the lock's `known_folders`.
    With None for those, as for a package's source, the tar has no empty folders.
    """

    def __init__(
        self,
        project: Project,
        paths: Sequence[tuple[Path, str]],
        known_folders: Sequence[str] | None,
    ) -> None:
        self._project, self._known_folders = project, known_folders
        self._listed = [(path, place, listing(project, path)) for path, place in paths]

    @property
    def empty_folders(self) -> list[str]:
        if self._known_folders is None:
            return []
        found = (
            placed(it, path, at) for path, at, each in self._listed for it in each.empty_folders
        )
        return sorted({*found, *self._known_folders} - {""})

    def entries(self) -> Iterator[Entry]:
        yield directory(SOURCE_FOLDER)
        yield from (directory(f"{SOURCE_FOLDER}/{it}") for it in self.empty_folders)
        for place, (source, status) in self._sources().items():
            path = f"{SOURCE_FOLDER}/{place}"
            # Like git, gpurig keeps only the execute bit, since the others depend on the umask.
            mode = 0o755 if status.st_mode & stat.S_IXUSR else 0o644
            if stat.S_ISLNK(status.st_mode):
                yield symlink(path, from_disk(os.readlink(source)))
            elif source in self._without_passwords:
                yield file(path, self._without_passwords[source], mode)
            else:
                yield Entry(path, "file", mode, size=status.st_size, open=opener(source))

    @cached_property
    def summary(self) -> Summary:
        """The tar's hash and the findings. They are cached for as long as no file changes."""
        stamp = stamp_of(it for _, _, it in self._listed)
        places = [(str(path), place) for path, place, _ in self._listed]
        key = json_sha256(stamp, places, self.empty_folders, sorted(self._without_passwords))
        record = cache_folder("builds") / key
        with suppress(OSError, ValueError, LookupError, TypeError):
            saved = json.loads(record.read_bytes())
            mark_used(record)
            return Summary(saved["sha256"], [Finding(**it) for it in saved["findings"]])
        entries = list(self.entries())
        summary = Summary(tar_sha256(entries), list(self._findings(entries)))
        if stamp:
            with atomic_write(record) as output:
                output.write(json.dumps(asdict(summary)).encode())
        return summary

    def _sources(self) -> dict[str, tuple[str, os.stat_result]]:
        """Return the file for each place. Raise BadInput if two want one place."""
        sources: dict[str, tuple[str, os.stat_result]] = {}
        for path, at, found in self._listed:
            for source, status in found.files.items():
                place = placed(source, path, at)
                if (other := sources.setdefault(place, (source, status))[0]) != source:
                    raise _collision(place, other, source)
        for place, (source, _) in sources.items() if self._listed[1:] else ():
            while place := place.rpartition("/")[0]:
                if place in sources:
                    raise _collision(place, sources[place][0], source)
        return sources

    @cached_property
    def _without_passwords(self) -> dict[str, str]:
        """The text of each of the spec's requirements files that has a password, without that."""
        texts = {str(it): decode(it.read_bytes()) for it in self._project.requirements.files}
        return {
            it: without_credentials(text) for it, text in texts.items() if has_credentials(text)
        }

    def _findings(self, entries: Sequence[Entry]) -> Iterator[Finding]:
        top = self._project.spec_path.parent.resolve()
        for path, _, found in self._listed:
            yield from found.findings
            reasons = dict(found.left_out)
            is_empty = not (found.files or found.empty_folders or found.left_out)
            if is_empty and not any(it.parent == path for it in own_files(self._project)):
                reasons[str(path)] = "all that it holds is ignored"
            for reason in dict.fromkeys(reasons.values()):
                names = some([os.path.relpath(it, top) for it in reasons if reasons[it] == reason])
                remedy = f"To silence this, list it in {IGNORE_FILE}. See docs/spec.md."
                yield Finding("file-left-out", "warning", f"{names} is left out: {reason}.", remedy)
            for it in self._without_passwords.keys() & found.files:
                problem = f"The copy of {os.path.relpath(it, top)} has no passwords or queries."
                remedy = "Write ${NAME} in their place, and set that variable."
                yield Finding("credential-in-file", "warning", problem, remedy)
        kinds = {it.path.partition("/")[2]: credential_in(it) for it in entries}
        for kind in filter(None, dict.fromkeys(kinds.values())):
            names = some([path for path in kinds if kinds[path] == kind])
            problem = f"{names} seems to hold {kind}, which anyone who has the image can read."
            remedy = f"List it in {IGNORE_FILE}, and mount it when the image runs."
            yield Finding("credential-in-file", "warning", problem, remedy)


def _collision(place: str, first: str, second: str) -> BadInput:
    problem = f"{first} and {second} both need the place {place} in the image's project folder."
    return BadInput.of("bad-files", problem, "List only one of them, or a folder above both.")
