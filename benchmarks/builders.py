"""Builds the default spec's packages with gpurig or a Dockerfile, and measures each build."""

import json
import os
import select
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import docker

from benchmarks import dockerfiles
from gpurig import shipped
from gpurig.lock.file import read_lock
from gpurig.lock.model import TOOLKIT
from gpurig.spec.locate import lock_path
from gpurig.spec.model import render

LOCK = read_lock(lock_path(shipped.DEFAULT_SPEC))
_GPURIG = str(Path(sys.executable).with_name("gpurig"))


@dataclass(frozen=True)
class Sample:
    seconds: float
    peak_bytes: int
    new_bytes: int
    image_bytes: int
    layers: int


def used_memory() -> int:
    """Count the whole machine's memory, less the page cache: Docker's engine does the work."""
    fields = dict(line.split()[:2] for line in Path("/proc/meminfo").read_text().splitlines())
    return 1024 * (int(fields["AnonPages:"]) + int(fields["Shmem:"]))


def timed(commands: Sequence[Sequence[str]], **options) -> tuple[float, int]:
    """Return the seconds taken, and how far the memory in use rose."""
    os.sync()  # So that the previous build's writes are not charged to this one.
    start, idle = time.monotonic(), used_memory()
    peak = idle
    for command in commands:
        with tempfile.TemporaryFile("w+", errors="replace") as log:
            with subprocess.Popen(command, stdout=log, stderr=log, **options) as process:
                ended = os.pidfd_open(process.pid)
                while not select.select([ended], [], [], 0.05)[0]:
                    peak = max(peak, used_memory())
                os.close(ended)
            if process.returncode:
                log.seek(0)
                sys.exit(f"{' '.join(command[:4])} failed:\n{log.read()[-4000:]}")
    return time.monotonic() - start, peak - idle


@dataclass
class Builder:
    """A builder starts with an empty cache and no images, and removes what it made."""

    folder: Path
    name: str = field(default_factory=lambda: uuid.uuid4().hex[:12])
    tags: list[str] = field(default_factory=list)
    first_layers: dict[str, int] = field(default_factory=dict)
    api: docker.APIClient = field(default_factory=lambda: docker.from_env(timeout=600).api)

    def new_tag(self) -> str:
        self.tags.append(f"gpurig-benchmark:{self.name}-{len(self.tags)}")
        return self.tags[-1]

    def write_project(self, script: str) -> None:
        """Make a project of 200 modules, and then change only its script."""
        if not (folder := self.folder / "project").exists():
            folder.mkdir()
            for number in range(200):
                (folder / f"part{number}.py").write_text(f"VALUE = {number}\n" * 500)
        (folder / "train.py").write_text(script)

    def measured(self, tag: str, commands: Sequence[Sequence[str]], **options) -> Sample:
        """Count as new the layers that the first image lacks, which is what a push would send."""
        seconds, peak = timed(commands, **options)
        sizes = [step["Size"] for step in reversed(self.api.history(tag)) if step["Size"]]
        layers = dict(zip(self.api.inspect_image(tag)["RootFS"]["Layers"], sizes, strict=True))
        new = sum(size for digest, size in layers.items() if digest not in self.first_layers)
        self.first_layers = self.first_layers or layers
        return Sample(seconds, peak, new, sum(sizes), len(layers))

    def close(self) -> None:
        for tag in reversed(self.tags):
            with suppress(docker.errors.NotFound):
                self.api.remove_image(tag)


class Gpurig(Builder):
    def build(self, apt: Sequence[str] = (), pip: Sequence[str] = (), script: str = "") -> Sample:
        spec = LOCK.spec | {"apt": [*LOCK.spec["apt"], *apt], "pip": [*LOCK.spec["pip"], *pip]}
        if script:
            self.write_project(script)
            spec["files"] = ["project"]
        return self._build("gpurig", render(spec), self._salted_lock())

    def build_second_spec(self) -> Sample:
        """Build a spec with the same CUDA and torch, no TVM, and different small wheels."""
        spec = {key: value for key, value in LOCK.spec.items() if key != "tvm"} | {"pip": ["tqdm"]}
        return self._build("second", render(spec), self._salted_lock())

    def build_wheels(self, index: Path, names: Sequence[str]) -> Sample:
        """Build only these wheels, from that index, on the default CUDA, Python and Debian."""
        spec = {key: LOCK.spec[key] for key in ("gpus", "cuda", "python", "apt")}
        text, lock = render(spec | {"pip": list(names)}), self._salted_lock()
        return self._build("wheels", text, lock, GPURIG_PYPI_MIRROR=index.as_uri())

    def _salted_lock(self) -> str:
        """Alter version.txt in the lowest layer. Otherwise an engine that has the default image
        would not have to load it."""
        lock = json.loads(lock_path(shipped.DEFAULT_SPEC).read_bytes())
        [toolkit] = (it for it in lock["conda"]["packages"] if it["name"] == TOOLKIT)
        series, _, patch = toolkit["version"].rpartition(".")
        toolkit["version"] = f"{series}.{'0' * (1 + int(self.name, 16) % 100)}{patch}"
        return json.dumps(lock)

    def _build(self, name: str, spec: str, lock: str, **settings: str) -> Sample:
        (self.folder / f"{name}.yaml").write_text(spec)
        (self.folder / f"{name}.lock").write_text(lock)
        tag = self.new_tag()
        command = [_GPURIG, "build-image", "--spec", f"{name}.yaml", "--tag", tag, "--no-verify"]
        environment = os.environ | settings | {"GPURIG_CACHE": str(self.folder / "cache")}
        return self.measured(tag, [command], cwd=self.folder, env=environment)


@dataclass
class Dockerfile(Builder):
    tuned: bool = False

    def __post_init__(self) -> None:
        self.docker, self.base = dockerfiles.docker_with_buildkit(), self.new_tag()
        self.records: set[str] = set()
        dockerfiles.fill_context(self.folder)

    def build(self, apt: Sequence[str] = (), pip: Sequence[str] = (), script: str = "") -> Sample:
        text = dockerfiles.dockerfile(self.tuned, LOCK, self.base, self.name, apt, pip)
        if script:
            self.write_project(script)
            text += "COPY project /project\n"
        (self.folder / "Dockerfile").write_text(text)
        tag, before = self.new_tag(), self._build_cache()
        base = [] if self.first_layers else [dockerfiles.base_command(self.base)]
        try:
            build = dockerfiles.build_command(self.docker, self.folder, tag)
            return self.measured(tag, [*base, build])
        finally:
            self.records |= self._build_cache() - before

    def close(self) -> None:
        super().close()
        # Prune only the cache records that these builds added. Children must go before parents.
        left = None
        while (ours := self.records & self._build_cache()) and ours != left:
            left = ours
            for record in ours:
                self.api.prune_builds(filters={"id": record}, all=True)

    def _build_cache(self) -> set[str]:
        """Ask for nothing else: containerd's store can fail to measure images, with status 404."""
        url = f"{self.api.base_url}/v{self.api.api_version}/system/df"
        response = self.api.get(url, params={"type": "build-cache"})
        response.raise_for_status()
        return {record["ID"] for record in response.json().get("BuildCache") or ()}
