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
from tests.support.forking import run_forked

CHECKOUT = Path(__file__).parents[2]
GPURIG = [str(Path(sys.executable).with_name("gpurig"))]
INVOKE = [str(Path(sys.executable).with_name("invoke"))]
NO_ENGINE = {"DOCKER_HOST": "unix:///nonexistent/docker.sock"}
STRANGER = 4321
# The variables that an interpreter reads only as it starts.
_READ_AT_START = ("PYTHON", "LC_", "LANG", "LD_PRELOAD", "TZ")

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


def gpurig(*arguments, program=None, env=None, input="", cwd=None, timeout=3000, **options):
    """Run gpurig, or another `program`, with `env` added to this process's variables.

    A new interpreter starts only if the call asks for something that a fork would not show.
    """
    arguments, env = list(map(str, arguments)), env or {}
    common = {"env": os.environ | env, "input": input, "cwd": cwd, "timeout": timeout}
    if program or options or any(name.startswith(_READ_AT_START) for name in env):
        as_text = {"capture_output": True, "encoding": "utf-8", "errors": "replace"}
        done = subprocess.run([*(program or GPURIG), *arguments], **common, **as_text, **options)
    else:
        done = run_forked(arguments, **common)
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


# What the default image's frameworks, torch and TVM, compare between a GPU and the CPU.
DEFAULT_CHECKS = ["matmul", "convolution", "training", "torchscript", "checkpoint", "tvm"]


def default_lock():
    return read_lock(lock_path(shipped.DEFAULT_SPEC))
