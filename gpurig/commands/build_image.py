"""`build-image`: locks a spec, builds its image, loads or saves it, and verifies it.

The solvers and the layer builders are imported inside the functions that use them, because a build
with nothing to do would otherwise spend most of its time on imports.
"""

from contextlib import closing, nullcontext, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from gpurig.findings import BadInput, Finding
from gpurig.image.build_records import BuildRecord, BuiltLayer, retag_recorded, save_record
from gpurig.image.engine import Engine
from gpurig.image.oci import Image, full_tag
from gpurig.outputs import IMAGE, JUNIT, SIF, require_no_input, require_output
from gpurig.progress import Progress
from gpurig.run import apptainer
from gpurig.spec.local_paths import local_stamp
from gpurig.spec.project import Project, default_tag, open_project
from gpurig.store.cache import scratch

if TYPE_CHECKING:
    from gpurig.lock.changes import Change
    from gpurig.lock.model import Lock
    from gpurig.verify.report import Report


@dataclass(frozen=True)
class BuildOptions:
    tag: str | None = None
    locked: bool = False
    offline: bool = False
    output: Path | None = None
    sandbox: str | None = None
    verify: bool = True
    junit: Path | None = None
    lock: "Lock | None" = None  # A bundle's lock, to build from instead of the project's file.

    def tag_for(self, project: Project) -> str:
        return self.tag or default_tag(project.spec_path)


@dataclass(frozen=True)
class Built:
    tag: str
    id: str
    layers: list[BuiltLayer]
    findings: list[Finding]  # The lock's warnings.
    in_engine: bool = True  # False if the image was only written to `archive`.
    archive: Path | None = None
    changes: list["Change"] = field(default_factory=list)  # The pins that relocking moved.
    report: "Report | None" = None  # None if the image was not verified.


def open_inputs(
    spec: str | None, bundle: Path | None, options: BuildOptions, progress: Progress
) -> tuple[Project, BuildOptions]:
    """Return the project to build and the options to build it with.

    A bundle is copied into the store, and makes the build an offline one. Its spec is the one to
    build unless `spec` names another.
    """
    if bundle is None:
        return open_project(spec), options
    from gpurig.layers.build_inputs import load_bundle

    for flag, path in (("--output", options.output), ("--junit", options.junit)):
        if path:
            require_no_input(path, flag, [bundle])
    project, lock = load_bundle(bundle, open_project(spec) if spec else None, progress)
    return project, replace(options, offline=True, lock=lock)


def build_image(project: Project, options: BuildOptions, progress: Progress) -> Built:
    """Build a project's image. One that fails verification is kept, and returned with a report."""
    return retag_if_unchanged(project, options) or _build(project, options, progress)


def retag_if_unchanged(project: Project, options: BuildOptions) -> Built | None:
    """Tag the image of an identical earlier build, or return None if a real build is needed."""
    if options.verify or options.output or options.junit or options.sandbox or options.lock:
        return None
    tag = full_tag(options.tag_for(project))
    record = retag_recorded(project, tag)
    return Built(tag, record.id, record.layers, record.findings) if record else None


def _build(project: Project, options: BuildOptions, progress: Progress) -> Built:
    from gpurig.image.preloader import Preloader
    from gpurig.layers.assemble import assemble_image
    from gpurig.layers.lock_sandbox import LockSandbox
    from gpurig.lock.update import LockResult, frozen_lock, prepare_store, update_lock
    from gpurig.sandbox.machine import Machine
    from gpurig.store.store import Store

    # Refuse bad flags, a stale lock and a machine with no sandbox before anything is downloaded.
    tag = full_tag(options.tag_for(project))
    _check_outputs(project, options)
    lock = options.lock or frozen_lock(project, options.locked, options.offline)
    stamp = local_stamp(project) if project.is_on_disk else None
    machine = Machine(options.sandbox, progress)
    engine = None if machine.uses_chroot and options.output else machine.engine
    archive = options.output
    if engine is None and archive is None:
        archive = Path(f"{tag.replace('/', '-').replace(':', '-')}.tar")
        require_output(archive, "--output", IMAGE, project.input_files)

    store = Store(progress, options.offline)
    locked = (
        LockResult(lock, []) if lock else update_lock(project, store, LockSandbox(store, machine))
    )

    # The preloader sends the lowest layers to Docker while the higher ones are still being built.
    with closing(Preloader(engine)) if engine else nullcontext() as preloader:
        locked = prepare_store(project, locked, store)
        on_lowest = preloader.offer if preloader else None
        image = assemble_image(
            locked.lock, project.dotfiles, store, lambda: machine.sandbox, on_lowest
        )
        if archive:
            progress.say(f"Writing {archive}")
            _write(image, tag, archive)
        if engine and preloader:
            progress.say(f"Loading {tag} into Docker")
            preloader.finish()
            engine.load(image, tag)

    layers = [BuiltLayer(name=it.name, digest=it.digest, size=it.size) for it in image.layers]
    # A lock with altered text is accepted only under --locked. A plain build must relock it.
    is_current = all(it.code != "lock-text-altered" for it in locked.findings)
    if engine and project.is_on_disk and is_current:
        record = BuildRecord(image.id, layers, locked.findings)
        _record(project, locked.lock, record, tag, engine, stamp)
    report = _verify(image, tag, engine, options.junit, progress) if options.verify else None
    return Built(
        tag, image.id, layers, locked.findings, bool(engine), archive, locked.changes, report
    )


def _write(image: Image, tag: str, path: Path) -> None:
    from gpurig.image.archive import write_archive

    if path.suffix != SIF.ending:
        return write_archive(image, tag, path, compressed=True)
    with scratch() as folder:
        write_archive(image, tag, folder / "image.tar")
        return apptainer.write_sif(folder / "image.tar", path)


def _check_outputs(project: Project, options: BuildOptions) -> None:
    if options.output:
        kind = SIF if options.output.suffix == SIF.ending else IMAGE
        require_output(options.output, "--output", kind, project.input_files)
        if kind is SIF:
            apptainer.program()
        elif options.output.suffix != ".tar":
            problem = f"--output writes a tar, which {options.output} is not."
            raise BadInput.of("bad-flag", problem, "End the name with .tar, or .sif.")
    if options.junit:
        require_output(options.junit, "--junit", JUNIT, [*project.input_files, options.output])
        if not options.verify:
            problem = "--junit has nothing to report under --no-verify."
            raise BadInput.of("bad-flag", problem, "Leave out one of the two.")


def _record(
    project: Project, lock: "Lock", record: BuildRecord, tag: str, engine: Engine, stamp: str | None
) -> None:
    """Record the build under the lock file's exact bytes, unless the file changed meanwhile."""
    from gpurig.layers.plan import plan_layers
    from gpurig.lock.file import lock_bytes, parse_lock
    from gpurig.lock.sources.files import has_first_rules

    # The stamp does not cover the ignored files that such a lock can pin.
    if has_first_rules(lock) and lock.inputs.keys() - {"requirements"}:
        return
    with suppress(BadInput, OSError):  # The image is built, so a full disk is no failure here.
        saved = project.lock_path.read_bytes()
        if saved == lock_bytes(lock) or parse_lock(saved, str(project.lock_path)) == lock:
            keys = [plan.key for plan in plan_layers(lock)]
            save_record(project, saved, keys, record, tag, engine, stamp)


def _verify(
    image: Image, tag: str, engine: Engine | None, junit: Path | None, progress: Progress
) -> "Report":
    from gpurig.target.chroot import chroot_target
    from gpurig.target.container import container_target
    from gpurig.verify.run import verify_image

    progress.say(f"Verifying {tag}")
    with container_target(engine, tag) if engine else chroot_target(image) as target:
        return verify_image(target, image, progress, junit)
