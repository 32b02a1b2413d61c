"""The sandbox as a Docker container."""

import uuid
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from subprocess import CompletedProcess
from typing import cast

from docker.types import LogConfig, Mount

from gpurig.image.engine import LABEL, Engine, engine_errors
from gpurig.image.entries import Entry, directory, open_tar, read_tar
from gpurig.image.oci import Layer, make_image, memory_layer
from gpurig.image.tars import tar_chunks
from gpurig.sandbox.base import HOSTNAME, INPUT_FOLDER, Job, JobResult
from gpurig.store.cache import scratch

# The folders in which dpkg and apt work. They can be made volumes, which lie directly on the
# engine's disk and are far faster than FUSE.
_BUSY_FOLDERS = ("/usr", "/var", f"/{INPUT_FOLDER}")


class ContainerSandbox:
    """Runs each job in a new container."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    @contextmanager
    def run(self, job: Job) -> Iterator[JobResult]:
        # The label makes the image unique, so that no other build shares it and removes it.
        labels = {LABEL: f"sandbox-{uuid.uuid4().hex}"}
        is_stacked = self._holds(job.stack)
        layers = job.stack if is_stacked else [memory_layer("empty", [directory("etc")])]
        # A job that gives back one folder is a build, and its environment is in /opt.
        busy = (*_BUSY_FOLDERS, "/opt") if job.output else _BUSY_FOLDERS
        volumes = busy if job.may_split and self._engine.stores_through_fuse else ()
        with engine_errors(f"running {job.script.name}"), ExitStack() as cleanup:
            tag = cleanup.enter_context(self._engine.loaded(make_image(layers, {"Labels": labels})))
            container = cleanup.enter_context(
                self._engine.container(
                    tag,
                    job.command(),
                    hostname=HOSTNAME,
                    network_mode="none",
                    mounts=[Mount(folder, source=None) for folder in volumes],
                    log_config=LogConfig(type="json-file"),
                )
            )
            for layer in () if is_stacked else job.layers_to_copy():
                with layer.open() as content:
                    container.put_archive("/", content)
            container.put_archive("/", tar_chunks(job.input_entries()))
            container.start()
            status = container.wait()["StatusCode"]
            stdout = container.logs(stdout=True, stderr=False).decode(errors="replace")
            stderr = container.logs(stdout=False, stderr=True).decode(errors="replace")

            def files() -> Iterator[Entry]:
                exported = cleanup.enter_context(scratch()) / "root.tar"
                # An export leaves volumes out, so it cannot always be used. It is preferred because
                # only an export undoes the engine's userns-remap.
                folder = job.output or ("/" if volumes else None)
                tar = container.get_archive(folder)[0] if folder else container.export()
                _save(cast(Iterator[bytes], tar), exported)
                return read_tar(cleanup.enter_context(open_tar(exported)))

            yield JobResult(CompletedProcess(job.command(), status, stdout, stderr), files)

    def _holds(self, stack: Sequence[Layer]) -> bool:
        """Return whether the stack can be the container's image at almost no cost."""
        # On fuse-overlayfs, a file of the image that is replaced and then deleted comes back, and
        # would end up in the result.
        if not stack or not self._engine.stores_in_overlayfs:
            return False
        return self._engine.bytes_to_send(make_image(stack, {})) <= stack[-1].size


def _save(tar: Iterator[bytes], path: Path) -> None:
    try:
        with path.open("wb") as output:
            output.writelines(tar)
    finally:
        # Read the rest even after a failure: while a copy is half read, Docker removes neither its
        # container nor any image.
        for _ in tar:
            pass
