"""What `run` must know of an image and its engine. It is asked once, and then kept in the cache."""

import hashlib
import io
import json
import os
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path

from gpurig.progress import Progress
from gpurig.store.cache import atomic_write, cache_folder, mark_used

# Without one of these, no engine on this machine has a GPU to pass in. The second is WSL's.
_DRIVER_DEVICES = ("/dev/nvidiactl", "/dev/dxg")


@dataclass
class ImageFacts:
    id: str
    is_podman: bool
    is_rootless: bool
    stack: str  # The versions of CUDA, Python and the frameworks, in words.
    variables: list[str]  # The names of those that the image sets.
    tables: dict[str, str]  # The text of /etc/passwd and /etc/group.
    # The choices of GPUs that the engine has accepted.
    accepted: list[str] = field(default_factory=list)

    def save(self) -> None:
        with atomic_write(_path(self.id)) as file:
            file.write(json.dumps(asdict(self)).encode())


def facts_of(image_id: str) -> ImageFacts:
    with suppress(OSError, ValueError, TypeError):
        mark_used(_path(image_id))
        return ImageFacts(**json.loads(_path(image_id).read_bytes()))
    (facts := _asked(image_id)).save()
    return facts


def usable_gpus(facts: ImageFacts, choice: str | None, progress: Progress) -> str:
    """Return the GPUs to pass in. Chosen ones that the engine refuses are an error."""
    if choice is None and not any(map(os.path.exists, _DRIVER_DEVICES)):
        progress.say("Running without a GPU: this machine has no NVIDIA driver")
        return "none"
    if (wanted := (choice or "all").lower()) == "none" or wanted in facts.accepted:
        return choice or wanted
    from gpurig.image.engine import Engine, engine_errors
    from gpurig.target.container import available_gpus

    with engine_errors("trying the GPUs"):
        usable = available_gpus(Engine(), facts.id, choice, progress)
    if usable.lower() == wanted:
        facts.accepted.append(wanted)
        facts.save()
    return usable


def _path(image_id: str) -> Path:
    engine = [os.environ.get(it) for it in ("DOCKER_HOST", "DOCKER_CONTEXT")]
    return cache_folder("builds") / hashlib.sha256(ascii((image_id, engine)).encode()).hexdigest()


def _asked(image_id: str) -> ImageFacts:
    from docker.errors import NotFound

    from gpurig.image.engine import Engine, engine_errors
    from gpurig.image.entries import open_tar, read_tar

    engine, tables = Engine(), {"passwd": "", "group": ""}
    with engine_errors("reading the image"), engine.container(image_id, ["true"]) as container:
        for name in tables:
            with suppress(NotFound):
                tar = io.BytesIO(b"".join(container.get_archive(f"/etc/{name}")[0]))
                tables[name] = next(read_tar(open_tar(tar))).open().read().decode(errors="replace")
        settings = engine.client.api.inspect_image(image_id)["Config"]
        is_rootless = "name=rootless" in (engine.client.info().get("SecurityOptions") or ())
    stack = (settings.get("Labels") or {}).get("org.opencontainers.image.description", image_id)
    names = [it.partition("=")[0] for it in settings.get("Env") or ()]
    return ImageFacts(image_id, engine.is_podman, is_rootless, stack, names, tables)
