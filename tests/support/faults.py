"""Builds of the tiny spec on a cache of their own, and what they leave behind."""

import os
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

from gpurig.image.engine import OWNER
from gpurig.store.store import file_sha256
from tests.support.running import GPURIG, gpurig


class Builds:
    def __init__(self, project, cache, mirrors, engine, new_tag, right_id):
        self.project, self.cache, self.right_id = project, cache, right_id
        self.env = mirrors.env | {"GPURIG_CACHE": str(cache)}
        self.engine, self.new_tag, self.pids = engine, new_tag, []

    def copy_from(self, cache, *folders):
        for folder in folders:
            shutil.copytree(cache / folder, self.cache / folder)

    def arguments(self, *flags):
        return ["build-image", "--locked", "--no-verify", "--json", "--tag", self.new_tag(), *flags]

    def run(self, *flags, env=None):
        """Through sh, which notes the process's number."""
        note = self.project.parent / "pid"
        program = ["sh", "-c", 'echo $$ >"$0"; exec "$@"', str(note), *GPURIG]
        options = {"cwd": self.project, "env": self.env | (env or {})}
        ran = gpurig(*self.arguments(*flags), program=program, **options)
        self.pids.append(int(note.read_text()))
        return ran

    @contextmanager
    def started(self, *flags):
        with subprocess.Popen(
            [*GPURIG, *self.arguments(*flags)],
            cwd=self.project,
            env=os.environ | self.env,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        ) as process:
            self.pids.append(process.pid)
            try:
                yield process
            finally:
                process.kill()

    def in_engine(self):
        """The containers and temporary tags of these builds, whoever else uses the engine."""
        api = self.engine.client.api
        names = [it["Labels"][OWNER] for it in api.containers(all=True, filters={"label": OWNER})]
        names += [tag for it in api.images(name="gpurig-temporary") for tag in it["RepoTags"]]
        return [name for name in names if any(f"-{pid}-" in name for pid in self.pids)]

    def assert_recovers(self, *flags):
        ran = self.run(*flags).succeeded()
        assert ran.json["id"] == self.right_id
        self.assert_tidy()
        return ran

    def assert_tidy(self):
        assert self.in_engine() == []
        assert f"{self.cache}/" not in Path("/proc/self/mountinfo").read_text()
        assert [*self.cache.glob("tmp/*"), *self.cache.glob("downloads/*")] == []
        assert [*self.cache.rglob("*.partial"), *self.project.rglob("*.partial")] == []
        for path in [*self.cache.glob("store/*"), *self.cache.glob("layers/*.tar")]:
            assert file_sha256(path) == path.stem


def flip_a_byte(path):
    """As a failing disk would: the size and the time stay."""
    before = path.stat()
    with path.open("r+b") as file:
        file.seek(before.st_size // 2)
        flipped = bytes([file.read(1)[0] ^ 0xFF])
        file.seek(before.st_size // 2)
        file.write(flipped)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
