"""Keeps the lock beside a spec up to date."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from subprocess import CompletedProcess

from gpurig import shipped
from gpurig.findings import BadInput, Finding
from gpurig.layers.build import build_layers
from gpurig.layers.plan import os_plan
from gpurig.lock.changes import Change, changes
from gpurig.lock.file import read_lock, write_lock
from gpurig.lock.findings import lock_findings
from gpurig.lock.installer import with_first_download
from gpurig.lock.model import Installer, Lock
from gpurig.lock.relock import relock
from gpurig.sandbox.base import Job
from gpurig.spec.locate import lock_path
from gpurig.store.cache import cache_folder, replacing
from gpurig.store.store import Store
from gpurig.workflows.machine import Machine
from gpurig.workflows.own.local import local_inputs
from gpurig.workflows.own.parts import OwnParts
from gpurig.workflows.project import Project


@dataclass(frozen=True)
class Locked:
    lock: Lock
    changes: list[Change]

    @property
    def findings(self) -> list[Finding]:
        return lock_findings(self.lock)


def existing_lock(project: Project) -> Lock | None:
    return read_lock(project.lock_path) if project.lock_path.exists() else None


def why_stale(project: Project, lock: Lock | None) -> str | None:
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
    inputs = local_inputs(project) if project.is_on_disk else lock.inputs
    if changed_inputs := sorted(dict(inputs.items() ^ lock.inputs.items())):
        return f"Since {project.lock_path} was written, these changed: {', '.join(changed_inputs)}"
    return None


def frozen_lock(project: Project, locked: bool, offline: bool) -> Lock | None:
    """Under either flag the lock must be current as it is. With neither, this gives None."""
    if not locked and not offline:
        return None
    return require_current_lock(project, "--locked" if locked else "--offline")


def require_current_lock(project: Project, flag: str) -> Lock:
    lock = existing_lock(project)
    reason = why_stale(project, lock)
    if reason or lock is None:
        raise BadInput.of("stale-lock", f"{reason}.", f"Run `gpurig lock`, or leave out {flag}.")
    lock = _with_remembered_hash(project, lock)
    if lock.installer and lock.installer.sha256 is None:
        problem = f"{project.lock_path} has no hash for {lock.installer.file} yet."
        remedy = f"Build once without {flag}: the first download records it."
        raise BadInput.of("stale-lock", problem, remedy)
    return lock


def update_lock(project: Project, store: Store, machine: Machine, upgrade: bool = False) -> Locked:
    old = existing_lock(project)
    if old and not upgrade and not why_stale(project, old):
        return Locked(old, [])
    if _is_read_only(project):
        problem = f"{project.spec_path.name} and its lock are part of the installed gpurig."
        raise BadInput.of(
            "bad-flag", problem, f"Lock a spec that `extends: {project.spec_path.stem}`."
        )
    earlier = None if upgrade else old or _inherited_lock(project)

    def run_on_base(
        script: Path, inputs: Mapping[str, Path | bytes], arguments: Sequence[str]
    ) -> CompletedProcess[str]:
        # apt and its keyring come from pinned files, so the builder need not be Debian.
        trusted = earlier or read_lock(lock_path(shipped.DEFAULT_SPEC))
        [base] = build_layers([os_plan(trusted)], trusted, store, lambda: machine.sandbox)
        with machine.sandbox.run(Job(base, script, inputs, arguments, may_split=True)) as outcome:
            return outcome.process

    own, installer = OwnParts(project, store, machine), project.local_installer
    with own.secrets_hidden():
        new = relock(
            project.spec, project.dotfile_pins, earlier, store, run_on_base, installer, own
        )
    write_lock(new, project.lock_path)
    moved = changes(old, new)
    if old is None:
        store.progress.say(f"Wrote {project.lock_path}, with {len(moved)} pins")
    else:
        store.progress.say(f"Updated {project.lock_path}" + (":" if moved else "; no pin moved"))
        for change in moved:
            store.progress.say(f"  {change}")
    return Locked(new, moved)


def record_installer(project: Project, locked: Locked, store: Store) -> Locked:
    """Closes an installer's open hash, by downloading it."""
    lock = _with_remembered_hash(project, locked.lock)
    if lock.installer is None or lock.installer.sha256:
        return Locked(lock, locked.changes)
    installer = with_first_download(lock.installer, store)
    new = lock.model_copy(update={"installer": installer})
    if _is_read_only(project):
        with replacing(_remembered(installer)) as file:
            file.write(installer.model_dump_json().encode())
    else:
        write_lock(new, project.lock_path)
    store.progress.say(f"Recorded the sha256 of {installer.file}: {installer.sha256}")
    return Locked(new, locked.changes + changes(lock, new))


def _is_read_only(project: Project) -> bool:
    return shipped.INSTALLED and project.spec_path.parent == shipped.IMAGES


def _remembered(installer: Installer) -> Path:
    return cache_folder("installers") / f"{installer.file}.json"


def _with_remembered_hash(project: Project, lock: Lock) -> Lock:
    """An installed gpurig cannot write to its own locks, so it keeps that hash in the cache."""
    if lock.installer and not lock.installer.sha256 and _is_read_only(project):
        with suppress(OSError, ValueError):
            installer = Installer.model_validate_json(_remembered(lock.installer).read_bytes())
            return lock.model_copy(update={"installer": installer})
    return lock


def _inherited_lock(project: Project) -> Lock | None:
    """A first lock starts from its parent's pins, so that the two images share layers."""
    paths = (lock_path(ancestor) for ancestor in project.ancestors)
    return next((read_lock(path) for path in paths if path.exists()), None)
