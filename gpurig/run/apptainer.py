"""Writes and runs the one-file images of Apptainer, which clusters have in place of Docker."""

import hashlib
import json
import os
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from gpurig.findings import BadInput, ToolFailed
from gpurig.run.docker_client import Process, csv_line
from gpurig.run.request import Request
from gpurig.store.cache import atomic_write, scratch

SUFFIX = ".sif"


def program() -> str:
    if found := shutil.which("apptainer") or shutil.which("singularity"):
        return found
    remedy = "Install it, or on a cluster try `module load apptainer`."
    raise ToolFailed.of("no-engine", f"A {SUFFIX} file needs Apptainer.", remedy)


def write_sif(archive: Path, path: Path) -> None:
    with scratch() as folder:
        # Apptainer unpacks the whole image, for which /tmp is often too small.
        places = dict.fromkeys(("APPTAINER_TMPDIR", "APPTAINER_CACHEDIR"), str(folder))
        command = [program(), "build", f"{folder}/image.sif", f"docker-archive:{archive.name}"]
        done = subprocess.run(
            command, cwd=archive.parent, env=places | os.environ, capture_output=True, text=True
        )
        if done.returncode:
            problem = f"Apptainer could not write {path}:\n{done.stderr.strip()[-1500:]}"
            raise ToolFailed.of("engine-failed", problem, "Check that the cache's disk has room.")
        with (folder / "image.sif").open("rb") as built, atomic_write(path) as output:
            shutil.copyfileobj(built, output, 1 << 20)


def image_beside(spec: Path) -> Path | None:
    """Return the one image in the spec's folder, if it has just one."""
    found = list(spec.parent.glob(f"*{SUFFIX}"))
    return found[0] if len(found) == 1 else None


def is_built_from(image: Path, lock: Path) -> bool:
    asked = subprocess.run([program(), "inspect", "--json", image], capture_output=True)
    with suppress(ValueError, LookupError, OSError):
        labels = json.loads(asked.stdout)["data"]["attributes"]["labels"]
        digest = hashlib.sha256(lock.read_bytes().replace(b"\r\n", b"\n")).hexdigest()
        return bool(labels["io.gpurig.lock"] == f"sha256:{digest}")
    return False


def apptainer_process(image: Path, request: Request) -> Process:
    """The container shares the machine's network and the user's home, with its caches."""
    if not image.is_file():
        remedy = f"Write it with `gpurig build-image --output {image.name}`."
        raise BadInput.of("image-missing", f"There is no image at {image}.", remedy)
    if moved := next((it for it in request.ports if it.outside != it.inside), None):
        problem = f"Apptainer has no network of its own, so it cannot move port {moved.inside}."
        raise BadInput.of("bad-flag", problem, "Let the program itself listen on the other port.")
    gpus = (request.gpus or "all").removeprefix("device=")
    # Packages in the user's ~/.local would come before the image's.
    variables = {"PYTHONNOUSERSITE": "1", **request.variables}
    variables |= {} if gpus == "all" else {"CUDA_VISIBLE_DEVICES": "" if gpus == "none" else gpus}
    flags = ["--cleanenv", "--no-eval", f"--pwd={request.folder}", *["--nv"] * (gpus != "none")]
    # For root, Apptainer would ask for every capability, and stop on a machine that lacks one.
    flags += ["--no-privs"] * (os.getuid() == 0)
    arguments = [
        program(),
        "exec",
        *flags,
        *_binds(request),
        str(image.absolute()),
        *request.command,
    ]
    return Process(arguments, {f"APPTAINERENV_{name}": it for name, it in variables.items()})


def _binds(request: Request) -> Iterator[str]:
    for it in request.mounts:
        fields = ["type=bind", f"src={it.source}", f"dst={it.place}", *["ro"] * it.read_only]
        yield "--mount=" + csv_line(*fields)
