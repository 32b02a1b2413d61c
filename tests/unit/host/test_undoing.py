"""The flags that undo provisioning, Docker's settings without the runtime, and the heartbeat."""

import runpy
import time

import pytest

from gpurig import shipped
from gpurig.host import heartbeat
from gpurig.progress import Progress
from tests.support.running import gpurig

DOCKER = runpy.run_path(str(shipped.ANSIBLE / "roles/plugins/filter_plugins/gpurig_docker.py"))


@pytest.mark.parametrize(
    ("flags", "problem"),
    [
        ("--remove-driver", "only say how much --remove takes away"),
        ("--remove --rollback", "--rollback does not go with --remove"),
        ("--rollback --reboot", "--reboot does not go with --rollback"),
    ],
)
def test_flags_that_would_be_passed_over(flags, problem):
    ran = gpurig("provision", "--spec", "cuda10.2", "--host", "127.0.0.1", "--json", *flags.split())
    assert (ran.status, problem in ran.errors[0]["problem"]) == (2, True)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({"runtimes": {"nvidia": {}}, "default-runtime": "nvidia", "debug": 1}, {"debug": 1}),
        (
            {"runtimes": {"nvidia": {}, "kata": {}}, "default-runtime": "kata"},
            {"runtimes": {"kata": {}}, "default-runtime": "kata"},
        ),
    ],
)
def test_docker_still_starts_without_the_runtime(before, after):
    assert DOCKER["without_runtime"](before, "nvidia") == after


def test_long_task_is_named_again_and_again(monkeypatch):
    said, progress = [], Progress()
    monkeypatch.setattr(heartbeat, "SECONDS", 0.01)
    monkeypatch.setattr(progress, "say", said.append)
    with heartbeat.heartbeat(progress) as running:
        running["box"] = ("Install driver 470", time.monotonic() - 500)
        for _ in range(1000):
            if len(said) > 1:
                break
            time.sleep(0.01)
    assert said[1].startswith("  box: working for 50")
    assert said[1].endswith(" s: Install driver 470")
