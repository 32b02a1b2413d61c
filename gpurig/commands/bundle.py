"""`bundle`: writes one file with everything needed to build a project without a network."""

from dataclasses import dataclass
from pathlib import Path

from gpurig.layers.build_inputs import Fetcher, needed_files
from gpurig.lock.bundle import write_bundle
from gpurig.lock.update import LockResult
from gpurig.progress import Progress
from gpurig.spec.project import Project, open_project, output_file, project_name


@dataclass(frozen=True)
class Bundled:
    locked: LockResult
    size: int  # In bytes.
    files: int  # How many pinned files it holds.


def plan_bundle(spec: str | None, output: str | None) -> tuple[Project, Path]:
    """Return the project, and the path to write its bundle to."""
    project = open_project(spec)
    return project, output_file(project, output, ".bundle.tar")


def bundle(project: Project, path: Path, fetcher: Fetcher, progress: Progress) -> Bundled:
    locked, store = fetcher.gather(project, progress)
    progress.say(f"Writing {path}")
    files = needed_files(locked.lock)
    write_bundle(path, project_name(project), locked.lock, project.dotfiles, files, store)
    return Bundled(locked, path.stat().st_size, len(files))
