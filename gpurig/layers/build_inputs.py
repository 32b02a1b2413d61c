"""Puts every file that a lock's build needs into the store, from servers or from a bundle."""

from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from pathlib import Path

from gpurig.findings import Finding
from gpurig.layers.lock_sandbox import LockSandbox
from gpurig.layers.plan import plan_layers
from gpurig.lock.addresses import addresses
from gpurig.lock.bundle import Bundle, open_bundle
from gpurig.lock.model import Installer, Lock
from gpurig.lock.update import (
    LockResult,
    current_lock,
    prepare_store,
    require_current_lock,
)
from gpurig.progress import Progress
from gpurig.sandbox.machine import Machine
from gpurig.spec.load import parse_spec
from gpurig.spec.locate import LOCAL_SPEC
from gpurig.spec.model import render
from gpurig.spec.project import Project, licence_note
from gpurig.store.store import Pinned, Store


@dataclass(frozen=True)
class Fetcher:
    """Gets a project's lock and files, as far as --locked and --offline allow."""

    locked: bool = False
    offline: bool = False
    sandbox: str | None = None

    def gather(self, project: Project, progress: Progress) -> tuple[LockResult, Store]:
        """Return the current lock, and a store that holds every file needed to build it."""
        machine, store = Machine(self.sandbox, progress), Store(progress, self.offline)
        locked = current_lock(
            project, store, LockSandbox(store, machine), self.locked, self.offline
        )
        locked = prepare_store(project, locked, store)
        store.ensure(needed_files(locked.lock), partial(addresses, locked.lock))
        return locked, store


def needed_files(lock: Lock) -> list[Pinned]:
    """Return, once each, the files that the lock pins and those that its layers are made of."""
    pinned = [pin.pinned if isinstance(pin, Installer) else pin for _, pin in lock.pins()]
    planned = [it for plan in plan_layers(lock) for it in plan.files]
    return list({it.sha256: it for it in (*planned, *pinned)}.values())


def load_bundle(path: Path, project: Project | None, progress: Progress) -> tuple[Project, Lock]:
    """Copy a bundle's files into the store, and return the project and the lock to build.

    These are `project` and its lock if a project is given, and otherwise the bundle's.
    """
    with open_bundle(path) as bundle:
        lock = require_current_lock(project, "--bundle") if project else bundle.lock
        project = project or _project_in(bundle)
        progress.say(f"Reading {path}")
        bundle.fill(Store(progress, offline=True), needed_files(bundle.lock))
    return project, lock


def _project_in(bundle: Bundle) -> Project:
    """Return the bundle's project. The paths in its spec do not exist here, and are never read."""
    spec = parse_spec(render(bundle.lock.spec).encode(), f"{bundle.path}/spec.yaml")
    findings = [licence_note(spec)]
    if bundle.made_by != version("gpurig"):
        problem = f"gpurig {bundle.made_by} made {bundle.path}, and this is {version('gpurig')}."
        remedy = "The packages are the same. For the same image ID too, use that release."
        findings.append(Finding("bundle-other-release", "warning", problem, remedy))
    return Project(bundle.path / bundle.name / LOCAL_SPEC, spec, bundle.dotfiles, findings, ())
