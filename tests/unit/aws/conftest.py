"""The commands run in this process against moto. No time passes, and no host is reached."""

import gc
import io
import os
import signal
import sys
from functools import cache
from types import SimpleNamespace

import botocore.endpoint
import botocore.session
import pytest

from gpurig.aws import client
from gpurig.cli import program
from gpurig.cli.aws import aws_down, aws_list, aws_up
from gpurig.host import provision
from gpurig.host.provision import HostResult
from tests.support.aws import aws_server
from tests.support.running import Ran

# Each session would read EC2's large model again.
_one_loader = cache(botocore.session.create_loader)
_SSH = """#!/bin/sh
echo "$@" >>"$0.log"
cat >>"$0.log"
if [ -s "$0.refusals" ]; then head -n 1 "$0.refusals" >&2; sed -i 1d "$0.refusals"; exit 255; fi
printf '\\ngpurig-output-starts\\n'
if [ -e "$0.no-systemd" ] && grep -q systemctl "$0.log"; then echo no systemctl >&2; exit 127; fi
"""


@pytest.fixture(scope="session")
def aws_session():
    with aws_server() as running, pytest.MonkeyPatch.context() as patch:
        from moto.core import responses  # Only now, since moto reads its settings as it loads.

        # For each request, moto would list the thousand methods of its EC2 class again.
        patch.setattr(
            responses, "method_names_from_class", cache(responses.method_names_from_class)
        )
        # The collector would spend a quarter of the tests' time on moto's and boto3's tables.
        running.everything()
        gc.freeze()
        yield running
        gc.unfreeze()


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0)

    def sleep(seconds):
        clock.now += 10 * seconds

    monkeypatch.setattr(client, "sleep", sleep)
    monkeypatch.setattr(client, "monotonic", lambda: clock.now)
    monkeypatch.setattr(botocore.endpoint, "time", SimpleNamespace(sleep=lambda seconds: None))
    return clock


@pytest.fixture
def aws(aws_session, clock, tmp_path, monkeypatch):
    aws_session.reset()
    for name in ("AWS_PROFILE", "AWS_MAX_ATTEMPTS", "AWS_RETRY_MODE"):
        monkeypatch.delenv(name, raising=False)
    for name, value in aws_session.env(tmp_path).items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(botocore.session, "create_loader", _one_loader)
    monkeypatch.chdir(tmp_path)
    return aws_session


@pytest.fixture
def ssh(tmp_path, monkeypatch):
    """A stand-in that connects nowhere. It fails with each line of ssh.refusals in turn."""
    path = tmp_path / "bin/ssh"
    path.parent.mkdir()
    path.write_text(_SSH)
    path.chmod(0o755)
    monkeypatch.setenv("PATH", f"{path.parent}:{os.environ['PATH']}")
    return path


@pytest.fixture
def provisioner(aws, monkeypatch):
    """Records what provisioning is asked for. Set `outcome` to an exception or a HostResult."""
    seen = SimpleNamespace(options=[], outcome=HostResult("host", 1, [], 0), changes_when_built=[])

    def prepare(project, progress):
        seen.changes_when_built.append(aws.changes)
        return SimpleNamespace(unpacked_bytes=3 * 2**30, packed_bytes=2**30)

    def provision_hosts(project, options, progress):
        seen.options.append(options)
        if isinstance(seen.outcome, BaseException):
            raise seen.outcome
        return [seen.outcome]

    monkeypatch.setattr(provision, "prepare", prepare)
    monkeypatch.setattr(provision, "provision_hosts", provision_hosts)
    return seen


@pytest.fixture
def run(aws, ssh, provisioner, capsys, monkeypatch):
    monkeypatch.setattr(program, "TASKS", (aws_down, aws_list, aws_up))
    monkeypatch.setattr(signal, "signal", lambda number, handler: None)

    def run(*arguments, input="", json=True):
        monkeypatch.setattr(sys, "argv", ["gpurig", *map(str, arguments), *["--json"] * json])
        monkeypatch.setattr(sys, "stdin", io.StringIO(input))
        status = 0
        try:
            program.main()
        except SystemExit as ending:
            status = ending.code
        ran = Ran(status, *capsys.readouterr())
        ran.codes = [it["code"] for it in ran.json["findings"]] if json else None
        return ran

    return run
