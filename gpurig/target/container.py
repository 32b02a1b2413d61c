"""The target that is an image, running in a Docker container with the machine's GPUs."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from subprocess import CompletedProcess
from typing import Any

from docker.errors import APIError, ImageNotFound
from docker.types import DeviceRequest

from gpurig.findings import BadInput, ToolFailed
from gpurig.image.engine import Engine, engine_errors, explanation
from gpurig.progress import Progress
from gpurig.target.base import TIME_LIMIT_SECONDS, time_limited

# The container stops by itself after this time, in case gpurig is killed before removing it.
_LIFETIME_SECONDS = 7200
_engine = cache(Engine)

ALL, NONE = "all", "none"
_VISIBLE = "NVIDIA_VISIBLE_DEVICES"
_DEVICE = re.compile(r"[0-9]+(:[0-9]+)?|(GPU|MIG)-[0-9A-Za-z/-]+")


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
        is_set = any(it.startswith(f"{_VISIBLE}=") for it in self.environment)
        with engine_errors("running a command in the image"):
            started = api.exec_create(
                self.container,
                [*([] if is_set else ["env", "-u", _VISIBLE]), *time_limited(command, seconds)],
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
            **gpu_options(NONE if refusal else ALL, engine.is_podman),
        ) as container:
            container.start()
            variables = engine.client.images.get(tag).attrs["Config"].get("Env") or []
            yield ContainerTarget(str(container.id), refusal, variables)


def gpu_options(choice: str, through_cdi: bool = False) -> dict[str, Any]:
    """Return the container options for all, none, or a list of indexes and UUIDs.

    Podman ignores Docker's request for GPUs, and takes them only `through_cdi`.
    """
    if choice.lower() == NONE:
        # If NVIDIA's runtime is the engine's default, the image's value, "all", would apply.
        return {"environment": {_VISIBLE: "void"}}
    devices = [device.strip() for device in choice.removeprefix("device=").split(",")]
    if choice.lower() == ALL:
        devices, request = [ALL], DeviceRequest(count=-1, capabilities=[["gpu"]])
    elif all(map(_DEVICE.fullmatch, devices)):
        request = DeviceRequest(device_ids=devices, capabilities=[["gpu"]])
    else:
        remedy = "Give all, none, or indexes or UUIDs from `nvidia-smi -L`, as in 0,2."
        raise BadInput.of("bad-flag", f"--gpus {choice!r} names no GPUs.", remedy)
    if through_cdi:
        request = DeviceRequest(driver="cdi", device_ids=[f"nvidia.com/gpu={it}" for it in devices])
    return {"device_requests": [request]}


def gpu_refusal(engine: Engine, tag: str, choice: str) -> str | None:
    """Try to start the image with these GPUs, and return Docker's reason if that fails."""
    options = gpu_options(choice, engine.is_podman)
    try:
        with engine.container(tag, ["true"], network_mode="none", **options) as trial:
            trial.start()
    except ImageNotFound:
        raise
    except APIError as error:
        name = "Podman" if engine.is_podman else "Docker"
        return f"{name} cannot pass in a GPU ({explanation(error).strip()})"
    return None


def available_gpus(engine: Engine, tag: str, choice: str | None, progress: Progress) -> str:
    """Return the choice of GPUs to start the image with.

    It is an error if GPUs were chosen and Docker cannot pass them in. With no choice, the result is
    all of them, or none with a notice.
    """
    refusal = None if (choice or "").lower() == NONE else gpu_refusal(engine, tag, choice or ALL)
    if refusal is None:
        return choice or ALL
    if choice:
        remedy = "Install the NVIDIA driver and container toolkit, or use --gpus none."
        if engine.is_podman:
            remedy += " Podman also needs a file from `nvidia-ctk cdi generate`."
        raise ToolFailed.of("container-runtime-missing", f"{refusal}.", remedy)
    progress.say(f"Running without a GPU: {refusal}")
    return NONE
