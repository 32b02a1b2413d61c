"""Writes a project's bundle, and opens one as a project to build."""

from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from pathlib import Path

from gpurig.findings import BadInput, Finding
from gpurig.layers.lock_sandbox import LockSandbox
from gpurig.layers.plan import plan_layers
from gpurig.lock.addresses import addresses
from gpurig.lock.bundle import Bundle, open_bundle, write_bundle
from gpurig.lock.model import Installer, Lock
from gpurig.lock.update import (
    LockResult,
    current_lock,
    prepare_store,
    require_current_lock,
)
from gpurig.outputs import require_writable
from gpurig.progress import Progress
from gpurig.sandbox.machine import Machine
from gpurig.spec.load import parse_spec
from gpurig.spec.locate import LOCAL_SPEC
from gpurig.spec.model import render
from gpurig.spec.project import Project, default_tag, licence_note
from gpurig.store.store import Pinned, Store


@dataclass(frozen=True)
class Gathering:
    """How a command may come by a lock and its files."""

    locked: bool = False
    offline: bool = False
    sandbox: str | None = None

    def gather(self, project: Project, progress: Progress) -> tuple[LockResult, Store]:
        """Afterwards the store holds every file that a build needs."""
        machine, store = Machine(self.sandbox, progress), Store(progress, self.offline)
        locked = current_lock(
            project, store, LockSandbox(store, machine), self.locked, self.offline
        )
        locked = prepare_store(project, locked, store)
        store.ensure(needed_files(locked.lock), partial(addresses, locked.lock))
        return locked, store


def needed_files(lock: Lock) -> list[Pinned]:
    pinned = [pin.pinned if isinstance(pin, Installer) else pin for _, pin in lock.pins()]
    planned = [it for plan in plan_layers(lock) for it in plan.files]
    return list({it.sha256: it for it in (*planned, *pinned)}.values())


def project_name(project: Project) -> str:
    return default_tag(project.spec_path).partition(":")[2]


def output_path(project: Project, typed: str | None, default_ending: str) -> Path:
    """A slip must not overwrite the spec or its lock, so the suffix is checked."""
    path = Path(typed).expanduser() if typed else Path(project_name(project) + default_ending)
    require_writable(path, "--output")
    if path.resolve() == project.spec_path.resolve() or path.suffix in (".yaml", ".yml", ".lock"):
        problem = f"--output {path} is named like a spec or a lock, which it would replace."
        raise BadInput.of("bad-flag", problem, f"End the name with {default_ending}.")
    return path


def make_bundle(project: Project, path: Path, how: Gathering, progress: Progress) -> LockResult:
    locked, store = how.gather(project, progress)
    progress.say(f"Writing {path}")
    files = needed_files(locked.lock)
    write_bundle(path, project_name(project), locked.lock, project.dotfiles, files, store)
    return locked


def read_bundle(path: Path, own: Project | None, progress: Progress) -> tuple[Project, Lock]:
    """Fills the store from the bundle. The project is the user's `own`, or else the bundle's."""
    with open_bundle(path) as bundle:
        project = own or _project_in(bundle)
        lock = require_current_lock(own, "--bundle") if own else bundle.lock
        progress.say(f"Reading {path}")
        bundle.fill(Store(progress, offline=True), needed_files(bundle.lock))
    return project, lock


def _project_in(bundle: Bundle) -> Project:
    """Its paths lead nowhere on this machine: all that they named is in the store."""
    spec = parse_spec(render(bundle.lock.spec).encode(), f"{bundle.path}/spec.yaml")
    findings = [licence_note(spec)]
    if bundle.made_by != version("gpurig"):
        problem = f"gpurig {bundle.made_by} made {bundle.path}, and this is {version('gpurig')}."
        remedy = "The packages are the same. For the same image ID too, use that release."
        findings.append(Finding("bundle-other-release", "warning", problem, remedy))
    return Project(bundle.path / bundle.name / LOCAL_SPEC, spec, bundle.dotfiles, findings, ())
