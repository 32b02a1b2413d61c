"""`why`: shows what made the lock pin a package."""

from collections.abc import Sequence

from gpurig.findings import BadInput
from gpurig.lock.dependents import Reason, reasons
from gpurig.lock.update import require_lock_of_spec
from gpurig.lock.upgrading import not_pinned
from gpurig.progress import Progress
from gpurig.spec.locate import nearest_spec
from gpurig.spec.project import open_project
from gpurig.store.store import Store


def why(spec: str | None, names: Sequence[str], progress: Progress) -> list[Reason]:
    if len(names) != 1:
        raise BadInput.of("bad-flag", "why takes one package.", "Write it like `gpurig why six`.")
    project = open_project(spec or nearest_spec())
    lock = require_lock_of_spec(project)
    if found := list(reasons(names[0], lock, project.requirements.lines, Store(progress))):
        return found
    raise not_pinned(names[0], lock)
