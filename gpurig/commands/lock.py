"""`lock`: brings the lock beside a spec up to date."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from gpurig.layers.lock_sandbox import LockSandbox
from gpurig.lock.sources.files import file_findings
from gpurig.lock.update import LockResult, update_lock
from gpurig.progress import Progress
from gpurig.sandbox.machine import Machine
from gpurig.spec.project import Project, open_project
from gpurig.store.store import Store


@dataclass(frozen=True)
class LockPlan:
    project: Project
    machine: Machine  # Provides the sandbox for apt and for the build backends of sources.


def plan_lock(spec: str | None, sandbox: str | None, progress: Progress) -> LockPlan:
    return LockPlan(open_project(spec), Machine(sandbox, progress))


def lock(
    plan: LockPlan, upgrade: bool, progress: Progress, upgraded: Sequence[str] = ()
) -> LockResult:
    """Pins that still satisfy the spec are kept, unless `upgrade` asks for the newest."""
    store = Store(progress)
    sandbox = LockSandbox(store, plan.machine)
    locked = update_lock(plan.project, store, sandbox, upgrade, mend_files=True, upgraded=upgraded)
    return replace(locked, warnings=tuple(file_findings(plan.project, locked.lock)))
