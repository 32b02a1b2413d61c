"""Keeps the lock beside a spec up to date."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from subprocess import CompletedProcess
from typing import Protocol

from gpurig import shipped
from gpurig.compat.breaks import pair_findings
from gpurig.compat.tables import apt_package_with
from gpurig.findings import BadInput, Finding, GpurigError
from gpurig.findings.messages import listed
from gpurig.lock.changes import Change, changes
from gpurig.lock.consistency import as_preferences, contradiction
from gpurig.lock.file import read_lock, write_lock
from gpurig.lock.installer import with_first_download
from gpurig.lock.model import Installer, Lock, Source
from gpurig.lock.python_solver import SourceMetadata
from gpurig.lock.solve import solve_lock
from gpurig.lock.sources.files import (
    difference_from_git,
    file_findings,
    has_first_rules,
    local_inputs,
    requirements_input,
)
from gpurig.lock.sources.first_rules import source_listing
from gpurig.lock.sources.project import ProjectSources
from gpurig.lock.upgrading import without_pins_of
from gpurig.spec.locate import lock_path
from gpurig.spec.project import Project, open_project
from gpurig.spec.text import normalizing_whole_files
from gpurig.store.cache import atomic_write, cache_folder
from gpurig.store.store import Store

_EULA = "https://docs.nvidia.com/cuda/eula/"


@dataclass(frozen=True)
class LockResult:
    """A lock, with the pins that changed in making it."""

    lock: Lock
    changes: list[Change]
    # Warnings about how the lock relates to its project.
    warnings: tuple[Finding, ...] = ()

    @property
    def findings(self) -> list[Finding]:
        return [*self.warnings, *lock_findings(self.lock)]


class SolverSandbox(Protocol):
    """Runs the two things that locking has to execute: apt, and the build backends of sources."""

    def run_on_base(
        self,
        earlier: Lock | None,
        script: Path,
        inputs: Mapping[str, Path | bytes],
        arguments: Sequence[str],
    ) -> CompletedProcess[str]:
        """Run a script on the Debian base of the earlier lock, or else of the default one."""

    def describe(self, sources: Sequence[Source], lock: Lock) -> Sequence[SourceMetadata]:
        """Ask each source for its metadata, in the environment that the lock has so far."""


def current_lock(
    project: Project,
    store: Store,
    sandbox: SolverSandbox,
    locked: bool = False,
    offline: bool = False,
) -> LockResult:
    """Return the lock to build from, updating it first unless `locked` or `offline` is set."""
    frozen = frozen_lock(project, locked, offline)
    if frozen is None:
        return update_lock(project, store, sandbox)
    is_altered = _altered_project(project, frozen) is not None
    return LockResult(frozen, [], (_altered_text_warning(project),) if is_altered else ())


def existing_lock(project: Project) -> Lock | None:
    return read_lock(project.lock_path) if project.lock_path.exists() else None


def why_stale(project: Project, lock: Lock | None) -> str | None:
    """Return a sentence on how the project differs from its lock, or None if it is current."""
    if lock is None:
        return f"{project.spec_path} has no lock at {project.lock_path}"
    wanted = project.spec.as_data()
    if lock.spec_sha256 != project.spec.sha256 or lock.spec != wanted:
        keys = sorted(
            k for k in wanted.keys() | lock.spec.keys() if wanted.get(k) != lock.spec.get(k)
        )
        changed = ", ".join(keys) or "its hash"
        return f"{project.spec_path} differs from {project.lock_path} in {changed}"
    if lock.dotfiles != project.dotfile_pins:
        return f"The dotfiles of {project.spec_path} differ from those in {project.lock_path}"
    inputs = local_inputs(project, lock) if project.is_on_disk else lock.inputs
    if changed_inputs := sorted(dict(inputs.items() ^ lock.inputs.items())):
        return f"Since {project.lock_path} was written, these changed: {', '.join(changed_inputs)}"
    if fault := contradiction(lock, project.requirements.lines):
        return f"{project.lock_path} {fault}"
    return None


def _altered_project(project: Project, lock: Lock) -> Project | None:
    """Return the project with its text normalized, if the lock is current only for that reading.

    gpurig 0.1.0 locks a project after replacing the curly quotes, wide spaces and tabs in its
    values and ignore patterns. Such a lock still builds its image where relocking is forbidden.
    """
    if not project.is_on_disk or not has_first_rules(lock):
        return None
    with suppress(GpurigError):
        as_written = (project.spec, project.requirements.lines, source_listing(project))
        with normalizing_whole_files():
            altered = open_project(str(project.spec_path))
            # The listings are compared first, because `why_stale` hashes every file.
            as_altered = (altered.spec, altered.requirements.lines, source_listing(altered))
            if as_altered == as_written or why_stale(altered, lock):
                return None
        return altered if why_stale(project, lock) else None
    return None


def _altered_text_warning(project: Project) -> Finding:
    return Finding(
        "lock-text-altered",
        "warning",
        f"{project.lock_path} pins the project with other quotes, spaces or tabs than its values "
        "or ignore patterns have. The image follows the lock, so it can hold altered values or "
        "ignored files.",
        "Run `gpurig lock` to take the text as it is written. The image will change.",
    )


def frozen_lock(project: Project, locked: bool, offline: bool) -> Lock | None:
    """Under --locked or --offline, return the saved lock, which must be current. Else None."""
    if not locked and not offline:
        return None
    return require_current_lock(project, "--locked" if locked else "--offline")


def require_current_lock(project: Project, flag: str) -> Lock:
    """Return the saved lock, or fail naming the `flag` that forbids updating it."""
    lock = existing_lock(project)
    reason = why_stale(project, lock)
    if lock is None or (reason and not _altered_project(project, lock)):
        raise BadInput.of("stale-lock", f"{reason}.", f"Run `gpurig lock`, or leave out {flag}.")
    lock = _with_cached_hash(project, lock)
    if lock.installer and lock.installer.sha256 is None:
        problem = f"{project.lock_path} has no hash for {lock.installer.file} yet."
        remedy = f"Build once without {flag}: the first download records it."
        raise BadInput.of("stale-lock", problem, remedy)
    return lock


def require_lock_of_spec(project: Project) -> Lock:
    """Return the saved lock, whose packages must be current. Its hash of the files need not be."""
    lock = existing_lock(project)
    listed = lock and (lock.spec_sha256, lock.inputs.get("requirements"))
    if (
        lock is None
        or listed != (project.spec.sha256, requirements_input(project))
        or contradiction(lock)
    ):
        raise BadInput.of("stale-lock", f"{why_stale(project, lock)}.", "Run `gpurig lock`.")
    return lock


def update_lock(
    project: Project,
    store: Store,
    sandbox: SolverSandbox,
    upgrade: bool = False,
    mend_files: bool = False,
    upgraded: Sequence[str] = (),
) -> LockResult:
    """Resolve and save a new lock if the saved one is stale or `upgrade` is set.

    Without `upgrade`, earlier pins are kept wherever they still fit. With `mend_files`, a lock is
    also stale if it pins other files than git sees. A build leaves such a lock its image. The
    packages in `upgraded` move to the newest version that fits the other pins.
    """
    old = existing_lock(project)
    is_wrong = mend_files and has_first_rules(old) and difference_from_git(project)
    if old and not (upgrade or upgraded or is_wrong) and not why_stale(project, old):
        return LockResult(old, [])
    if _is_read_only(project):
        problem = f"{project.spec_path.name} and its lock are part of the installed gpurig."
        raise BadInput.of(
            "bad-flag", problem, f"Lock a spec that `extends: {project.spec_path.stem}`."
        )
    earlier = None if upgrade else old or _inherited_lock(project)
    # The lines of an unchanged file are the lock's requests too. Those of a changed one are not.
    is_unchanged = old and old.inputs.get("requirements") == requirements_input(project)
    if earlier and contradiction(earlier, project.requirements.lines if is_unchanged else ()):
        earlier = as_preferences(earlier)
    if earlier and upgraded:
        earlier = without_pins_of(upgraded, earlier)

    sources = ProjectSources(project, store)
    with sources.secrets_hidden():
        new = solve_lock(
            project.spec,
            project.dotfile_pins,
            earlier,
            store,
            partial(sandbox.run_on_base, earlier),
            project.local_installer,
            sources,
            sandbox.describe,
        )
    write_lock(new, project.lock_path)
    moved = changes(old, new)
    if old is None:
        store.progress.say(f"Wrote {project.lock_path}, with {len(moved)} pins")
    else:
        store.progress.say(f"Updated {project.lock_path}" + (":" if moved else "; no pin moved"))
        for change in moved:
            store.progress.say(f"  {change}")
    return LockResult(new, moved)


def record_installer(project: Project, locked: LockResult, store: Store) -> LockResult:
    """If the lock has no hash for its installer yet, download the installer and record one."""
    lock = _with_cached_hash(project, locked.lock)
    if lock.installer is None or lock.installer.sha256:
        return replace(locked, lock=lock)
    installer = with_first_download(lock.installer, store)
    new = lock.model_copy(update={"installer": installer})
    if _is_read_only(project):
        with atomic_write(_cached_hash_path(installer)) as file:
            file.write(installer.model_dump_json().encode())
    else:
        write_lock(new, project.lock_path)
    store.progress.say(f"Recorded the sha256 of {installer.file}: {installer.sha256}")
    return replace(locked, lock=new, changes=locked.changes + changes(lock, new))


def _is_read_only(project: Project) -> bool:
    return shipped.INSTALLED and project.spec_path.parent == shipped.IMAGES


def _cached_hash_path(installer: Installer) -> Path:
    return cache_folder("installers") / f"{installer.file}.json"


def _with_cached_hash(project: Project, lock: Lock) -> Lock:
    """Add the installer's hash from the cache. An installed gpurig cannot write to its locks."""
    if lock.installer and not lock.installer.sha256 and _is_read_only(project):
        with suppress(OSError, ValueError):
            installer = Installer.model_validate_json(
                _cached_hash_path(lock.installer).read_bytes()
            )
            return lock.model_copy(update={"installer": installer})
    return lock


def _inherited_lock(project: Project) -> Lock | None:
    """Return the nearest parent's lock. Starting from its pins lets two images share layers."""
    paths = (lock_path(ancestor) for ancestor in project.ancestors)
    return next((read_lock(path) for path in paths if path.exists()), None)


def lock_findings(lock: Lock) -> list[Finding]:
    """Return warnings about packages that do not work together, or lack a system library."""
    findings = [
        Finding(
            "files-overlap",
            "warning",
            f"{it.winner} and {it.loser} differ in {it.count} file(s) that both own, like "
            f"{it.example}. Those of {it.winner} are installed.",
            "If you need the other's, ask for only that one.",
        )
        for it in lock.pypi.overlaps
    ]
    versions = {it.name: it.version for it in (*lock.conda.packages, *lock.pypi.installed.packages)}
    findings += pair_findings(versions)
    installed = {deb.name for deb in lock.debian.base + lock.debian.extra}
    lacking: dict[str, dict[str, str]] = {}
    # The libraries of a user's base image are not known, so none is reported as missing.
    for library, wheel in {} if lock.base else lock.pypi.libraries.items():
        if (package := apt_package_with(library)) and package not in installed:
            lacking.setdefault(wheel, {})[library] = package
    return findings + [
        Finding(
            "system-library-missing",
            "warning",
            f"{wheel} loads {listed(list(libraries))}, which the spec does not install.",
            f"Add to apt: {', '.join(sorted(set(libraries.values())))}.",
            fix={"apt": sorted(set(libraries.values()))},
        )
        for wheel, libraries in lacking.items()
    ]


def prepare_store(project: Project, locked: LockResult, store: Store) -> LockResult:
    """Record the installer's hash and put the project's sources in the store.

    This has to run before `build_layers`.
    """
    if installer := locked.lock.installer:
        store.progress.say(f"Installing {installer.file} accepts NVIDIA's licence: {_EULA}")
        locked = record_installer(project, locked, store)
    if locked.lock.installer and project.local_installer:
        store.local_files[locked.lock.installer.pinned.sha256] = project.local_installer
    if project.is_on_disk:
        if altered := _altered_project(project, locked.lock):
            locked = replace(locked, warnings=(_altered_text_warning(project),))
        else:
            locked = replace(locked, warnings=tuple(file_findings(project, locked.lock)))
        sources = ProjectSources(altered or project, store)
        with sources.secrets_hidden(), normalizing_whole_files() if altered else nullcontext():
            sources.restore(locked.lock)
    return locked
