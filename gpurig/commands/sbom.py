"""`sbom`: fetches a project's packages, reads their licences, and lists them in CycloneDX."""

from dataclasses import dataclass
from pathlib import Path

from gpurig.findings import Finding
from gpurig.layers.build_inputs import Fetcher
from gpurig.lock.changes import Change
from gpurig.progress import Progress
from gpurig.sbom.document import components, document
from gpurig.spec.project import Project, open_project, output_file, project_name
from gpurig.store.cache import atomic_write


@dataclass(frozen=True)
class Listed:
    count: int  # How many packages the document lists.
    changes: list[Change]
    findings: list[Finding]


def plan_sbom(spec: str | None, output: str | None) -> tuple[Project, Path]:
    """Return the project, and the path to write its bill of materials to."""
    project = open_project(spec)
    return project, output_file(project, output, ".cdx.json")


def write_sbom(project: Project, path: Path, how: Fetcher, progress: Progress) -> Listed:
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
