"""The locking functions from when a project's sources also held the sandbox."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from gpurig.layers.lock_sandbox import LockSandbox
from gpurig.lock import update
from gpurig.lock.debian import RunOnBase
from gpurig.lock.metadata import Metadata
from gpurig.lock.model import Archive, Base, Lock, PypiLock, Source
from gpurig.lock.python import lock_python as _lock_python
from gpurig.lock.python_solver import PythonSolver, SourceMetadata
from gpurig.lock.solve import solve_lock
from gpurig.lock.sources.project import ProjectSources
from gpurig.sandbox.machine import Machine
from gpurig.spec.model import Spec, Step
from gpurig.spec.project import Project
from gpurig.spec.requirement_lines import Line
from gpurig.spec.requirements import Requirements
from gpurig.store.store import Store


class Own(Protocol):
    @property
    def settled(self) -> Spec: ...
    @property
    def requirements(self) -> Requirements: ...
    @property
    def inputs(self) -> dict[str, str]: ...
    def pin_line(self, line: Line, earlier: Sequence[Archive]) -> Archive: ...
    def pin_step(self, step: Step, earlier: Sequence[Archive]) -> Archive | None: ...
    def pin_files(self) -> Archive | None: ...
    def pin_base(self, earlier: Base | None) -> Base | None: ...
    def place_of(self, line: Line) -> str: ...
    def describe(self, sources: Sequence[Source], lock: Lock) -> Sequence[SourceMetadata]: ...


@dataclass(frozen=True)
class OwnParts(ProjectSources):
    machine: Machine

    def describe(self, sources: Sequence[Source], lock: Lock) -> Sequence[SourceMetadata]:
        return LockSandbox(self.store, self.machine).describe(sources, lock)


def relock(
    spec: Spec,
    dotfiles: dict[str, str] | None,
    earlier: Lock | None,
    store: Store,
    run_on_base: RunOnBase,
    local_installer: Path | None = None,
    own: Any = None,
) -> Lock:
    describe = own.describe if own else None
    return solve_lock(spec, dotfiles, earlier, store, run_on_base, local_installer, own, describe)


def lock_python(
    spec: Spec,
    python: str,
    own: Any,
    from_conda: Sequence[Metadata],
    solver: PythonSolver,
    direct: Sequence[tuple[Line, Archive]],
    preferred: Mapping[str, str],
    store: Store,
) -> PypiLock:
    return _lock_python(spec, python, own, from_conda, solver, direct, preferred, store)


def update_lock(
    project: Project, store: Store, machine: Machine, upgrade: bool = False
) -> update.LockResult:
    return update.update_lock(project, store, LockSandbox(store, machine), upgrade)


def ready_to_build(
    project: Project, locked: update.LockResult, store: Store, machine: Machine
) -> update.LockResult:
    return update.prepare_store(project, locked, store)
