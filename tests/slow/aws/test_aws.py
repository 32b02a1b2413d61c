"""`aws-up` with the real default spec, with moto for AWS and an SSH container for the instance."""

import os
import shlex
import signal
import subprocess

import pytest

from tests.support.aws import HOST_KEY, aws_server, console_with
from tests.support.aws_instance import aws_with_instance
from tests.support.hosts import bare_host
from tests.support.running import GPURIG, gpurig


@pytest.fixture
def instance(engine, tmp_path):
    state = tmp_path / "my state"
    with bare_host(engine, tmp_path / "host") as host, aws_with_instance(host, state) as found:
        yield found


def test_whole_path(instance):
    aws, env = instance
    up = ["aws-up", "--spec", "cuda10.2", "--type", "p2.xlarge", "--no-driver", "--json"]
    aws.also_offered = ["p2.xlarge"]
    aws.faults["RunInstances"] *= 2

    # A machine whose key is not the console's gets nothing.
    real_console, aws.console = aws.console, console_with(HOST_KEY)
    [refused] = gpurig(*up, env=env).errors
    assert "Host key verification failed" in refused["problem"]
    assert aws.everything() == set()

    aws.console = real_console
    login = gpurig(*up, "--hours", "2", "--no-verify", env=env).succeeded().json["ssh"]
    script = "python -c 'import torch; print(torch.version.cuda)'; cat /var/lib/gpurig-stop/limit"
    command = f"{login} {shlex.quote(script)}"
    said = subprocess.check_output(command, shell=True, env=os.environ | env, text=True)
    assert said.split() == ["10.2", "7200"]

    # Every other check passes, but the container has no GPU, and that is never a pass.
    ran = gpurig(*up, env=env)
    codes = {it["code"] for it in ran.errors}
    assert (ran.status, "gpu-not-run" in codes) == (1, True), ran.stdout
    assert "verify-failed" not in codes, ran.stdout
    [listed] = gpurig("aws-list", "--json", env=env).succeeded().json["instances"]
    assert (listed["state"], listed["hours"]) == ("running", 2)

    gpurig("aws-down", input="y\n", env=env).succeeded()
    assert aws.everything() == set()


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_signal_while_the_launch_is_unanswered_removes_the_instance(engine, tmp_path, ending):
    def interrupt(forward, parameters):
        response = forward()
        process.send_signal(ending)
        return response

    with aws_server() as aws:
        aws.console, aws.faults["RunInstances"] = "", [interrupt]
        # A test run in the background would hand down an ignored SIGINT.
        command = ["env", "--default-signal", *GPURIG, "aws-up", "--spec", "cuda10.2"]
        with subprocess.Popen(command, env=os.environ | aws.env(tmp_path)) as process:
            assert process.wait() == 130
        assert (len(aws.launched), aws.everything()) == (1, set())
