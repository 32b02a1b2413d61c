"""Functions of the commands, with the signatures that they had in release 0.1.0."""

from pathlib import Path

from gpurig.commands.build_image import Built
from gpurig.commands.bundle import bundle
from gpurig.image.build_records import BuildRecord, save_record
from gpurig.image.engine import Engine
from gpurig.layers.build_inputs import Fetcher, load_bundle
from gpurig.lock.model import Lock
from gpurig.lock.update import LockResult
from gpurig.progress import Progress
from gpurig.spec.project import Project, output_file


def remember(project: Project, lock: bytes, keys: list[str], built: Built, engine: Engine) -> None:
    record = BuildRecord(built.id, built.layers, built.findings)
    save_record(project, lock, keys, record, built.tag, engine)


def output_path(project: Project, typed: str | None, default_ending: str) -> Path:
    return output_file(project, typed, default_ending)


def make_bundle(project: Project, path: Path, how: Fetcher, progress: Progress) -> LockResult:
    return bundle(project, path, how, progress).locked


def read_bundle(path: Path, own: Project | None, progress: Progress) -> tuple[Project, Lock]:
    return load_bundle(path, own, progress)
