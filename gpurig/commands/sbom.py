"""Gathers a project's packages, and writes their list."""

from dataclasses import dataclass
from pathlib import Path

from gpurig.commands.bundle import Gathering, project_name
from gpurig.findings import Finding
from gpurig.lock.changes import Change
from gpurig.progress import Progress
from gpurig.sbom.document import components, document
from gpurig.spec.project import Project
from gpurig.store.cache import atomic_write


@dataclass(frozen=True)
class Listed:
    count: int
    changes: list[Change]
    findings: list[Finding]


def write_sbom(project: Project, path: Path, how: Gathering, progress: Progress) -> Listed:
    locked, store = how.gather(project, progress)
    progress.say("Reading the packages' licences")
    parts = components(locked.lock, store)
    with atomic_write(path) as output:
        output.write(document(project_name(project), locked.lock, parts))
    findings = []
    if unknown := sorted({part.name for part in parts if not part.licenses}):
        problem = f"These name no licence in a form that gpurig reads: {', '.join(unknown)}."
        remedy = "Look them up by hand. A .deb has its terms in /usr/share/doc/NAME/copyright."
        findings.append(Finding("licence-unknown", "note", problem, remedy))
    return Listed(len(parts), locked.changes, findings)
