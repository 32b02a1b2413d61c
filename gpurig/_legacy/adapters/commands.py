"""Functions of the commands, with the signatures that they had in release 0.1.0."""

import os
import subprocess
from collections.abc import Sequence
from pathlib import Path

from gpurig.commands.build_image import Built
from gpurig.commands.bundle import bundle
from gpurig.commands.run import plan_run, prepare
from gpurig.image.build_records import BuildRecord, save_record
from gpurig.image.engine import Engine
from gpurig.layers.build_inputs import Fetcher, load_bundle
from gpurig.lock.model import Lock
from gpurig.lock.update import LockResult
from gpurig.progress import Progress
from gpurig.run.request import RunOptions
from gpurig.spec.local_paths import local_stamp
from gpurig.spec.project import Project, output_file


def remember(project: Project, lock: bytes, keys: list[str], built: Built, engine: Engine) -> None:
    record = BuildRecord(built.id, built.layers, built.findings)
    save_record(
        project,
        lock,
        keys,
        record,
        built.tag,
        engine,
        None if project.spec.files else local_stamp(project),
    )


def open_shell(
    tag: str,
    progress: Progress,
    mounts: Sequence[str] = (),
    gpus: str | None = None,
    shm_size: str | None = None,
    command: str | None = None,
) -> int:
    words = ["bash"] if command is None else ["bash", "-c", command]
    plan = plan_run(words, RunOptions(tag, None, mounts, gpus, shm_size))
    process, _ = prepare(plan, lambda question: False, progress)
    return subprocess.run(process.arguments, env=os.environ | dict(process.variables)).returncode


def output_path(project: Project, typed: str | None, default_ending: str) -> Path:
    return output_file(project, typed, default_ending)


def make_bundle(project: Project, path: Path, how: Fetcher, progress: Progress) -> LockResult:
    return bundle(project, path, how, progress).locked


def read_bundle(path: Path, own: Project | None, progress: Progress) -> tuple[Project, Lock]:
    return load_bundle(path, own, progress)
