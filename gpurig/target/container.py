"""The target that is an image, running in a Docker container."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from subprocess import CompletedProcess

from gpurig.image.engine import Engine, engine_errors
from gpurig.target.base import TIME_LIMIT_SECONDS, time_limited
from gpurig.target.gpus import ALL, NONE, gpu_options, gpu_refusal

# The container stops by itself after this time, in case gpurig is killed before removing it.
_LIFETIME_SECONDS = 7200
_engine = cache(Engine)


@dataclass(frozen=True)
class ContainerTarget:
    container: str
    why_no_gpu: str | None
    # The image's ENV. Each command gets it again, because choosing GPUs overrides part of it.
    environment: list[str]

    def run(
        self, command: Sequence[str], user: int = 0, seconds: int = TIME_LIMIT_SECONDS
    ) -> CompletedProcess[str]:
        api = _engine().client.api
        with engine_errors("running a command in the image"):
            started = api.exec_create(
                self.container,
                time_limited(command, seconds),
                user=str(user),
                workdir="/",
                environment=self.environment,
            )
            streams = api.exec_start(started["Id"], demux=True)
            status = api.exec_inspect(started["Id"])["ExitCode"]
        stdout, stderr = ((stream or b"").decode(errors="replace") for stream in streams)
        return CompletedProcess(command, status, stdout, stderr)


@contextmanager
def container_target(engine: Engine, tag: str, extra_seconds: int = 0) -> Iterator[ContainerTarget]:
    """Start an image with no network, and with all GPUs if Docker can pass them in."""
    with engine_errors(f"starting {tag}"):
        refusal = gpu_refusal(engine, tag, ALL)
        with engine.container(
            tag,
            ["sleep", str(_LIFETIME_SECONDS + extra_seconds)],
            network_mode="none",
            auto_remove=True,
            shm_size="1g",  # CUDA IPC and data loaders need more than Docker's default.
            **gpu_options(NONE if refusal else ALL),
        ) as container:
            container.start()
            variables = engine.client.images.get(tag).attrs["Config"].get("Env") or []
            # A name with no value unsets the variable, unless the image's ENV then sets it.
            environment = ["NVIDIA_VISIBLE_DEVICES", *variables]
            yield ContainerTarget(str(container.id), refusal, environment)
