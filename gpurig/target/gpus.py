"""Passes the machine's GPUs into a Docker container."""

import re
from typing import Any

from docker.errors import APIError
from docker.types import DeviceRequest

from gpurig.findings import BadInput, ToolFailed
from gpurig.image.engine import Engine, explanation
from gpurig.progress import Progress

ALL, NONE = "all", "none"
_DEVICE = re.compile(r"[0-9]+(:[0-9]+)?|(GPU|MIG)-[0-9A-Za-z/-]+")


def gpu_options(choice: str) -> dict[str, Any]:
    """Return the container options for all, none, or a list of indexes and UUIDs."""
    if choice.lower() == NONE:
        # If NVIDIA's runtime is the engine's default, the image's value, "all", would apply.
        return {"environment": {"NVIDIA_VISIBLE_DEVICES": "void"}}
    if choice.lower() == ALL:
        return {"device_requests": [DeviceRequest(count=-1, capabilities=[["gpu"]])]}
    devices = [device.strip() for device in choice.removeprefix("device=").split(",")]
    if not all(map(_DEVICE.fullmatch, devices)):
        remedy = "Give all, none, or indexes or UUIDs from `nvidia-smi -L`, as in 0,2."
        raise BadInput.of("bad-flag", f"--gpus {choice!r} names no GPUs.", remedy)
    return {"device_requests": [DeviceRequest(device_ids=devices, capabilities=[["gpu"]])]}


def gpu_refusal(engine: Engine, tag: str, choice: str) -> str | None:
    """Try to start the image with these GPUs, and return Docker's reason if that fails."""
    with engine.container(tag, ["true"], network_mode="none", **gpu_options(choice)) as trial:
        try:
            trial.start()
        except APIError as error:
            return f"Docker cannot pass in a GPU ({explanation(error).strip()})"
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
        raise ToolFailed.of("container-runtime-missing", f"{refusal}.", remedy)
    progress.say(f"Opening the shell without a GPU: {refusal}")
    return NONE
