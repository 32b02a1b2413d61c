"""Runs gpurig as a user would."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from gpurig import shipped
from gpurig.lock.file import read_lock
from gpurig.spec.locate import lock_path

CHECKOUT = Path(__file__).parents[2]
GPURIG = [str(Path(sys.executable).with_name("gpurig"))]
INVOKE = [str(Path(sys.executable).with_name("invoke"))]
NO_ENGINE = {"DOCKER_HOST": "unix:///nonexistent/docker.sock"}
STRANGER = 4321

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="the chroot sandbox needs root")


@dataclass
class Ran:
    status: int
    stdout: str
    stderr: str

    @property
    def json(self):
        return json.loads(self.stdout)

    @property
    def errors(self):
        return [finding for finding in self.json["findings"] if finding["severity"] == "error"]

    def succeeded(self):
        assert self.status == 0, self.stdout + self.stderr
        return self


def gpurig(*arguments, program=GPURIG, env=None, input="", **options):
    done = subprocess.run(
        [*program, *map(str, arguments)],
        env=os.environ | (env or {}),
        input=input,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        timeout=3000,
        **options,
    )
    assert "Traceback" not in done.stderr, done.stderr
    return Ran(done.returncode, done.stdout, done.stderr)


def without_root(*folders):
    """The command that runs gpurig as a member of the docker group, who owns these folders."""
    if os.geteuid() != 0:
        return GPURIG
    for folder in folders:
        os.chown(folder, STRANGER, STRANGER)
    group = os.stat("/var/run/docker.sock").st_gid
    identity = [f"--reuid={STRANGER}", f"--regid={STRANGER}", f"--groups={group}"]
    # May read root's files, since the checkout and Python can lie in root's home.
    reading = ["--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search"]
    return ["setpriv", *identity, *reading, *GPURIG]


def default_lock():
    return read_lock(lock_path(shipped.DEFAULT_SPEC))
