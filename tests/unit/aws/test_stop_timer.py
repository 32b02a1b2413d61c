"""Runs the timer's scripts under a folder, with a PATH that has no real systemctl or wall."""

import re
import shutil
import subprocess

import pytest

from gpurig.aws.stop_timer import arming_script

HOUR = 3600
_STAND_INS = {
    "date": 'echo "$NOW"',
    "cut": 'echo "$UPTIME"',
    "systemctl": 'echo "$@"',
    "wall": "cat",
}


class Machine:
    def __init__(self, root):
        self.root, self.booted = root, 0
        self.units = root / "etc/systemd/system"
        for folder in ("path", "usr/local/sbin"):
            (root / folder).mkdir(parents=True)
        for name in ("cat", "chmod", "mkdir", "mv"):
            (root / "path" / name).symlink_to(shutil.which(name))
        for name, text in _STAND_INS.items():
            (root / "path" / name).write_text(f"#!/bin/sh\n{text}\n")
            (root / "path" / name).chmod(0o755)

    def sh(self, script, *arguments, now=0):
        env = {"PATH": self.root / "path", "NOW": str(now), "UPTIME": str(now - self.booted)}
        command = ["/bin/sh", "-c", script, "sh", *arguments]
        return subprocess.run(command, env=env, capture_output=True, text=True, check=True).stdout

    def arm(self, hours, *started):
        script, moved = re.subn(r"(?m)^([a-z]+)=/", rf"\1={self.root}/", arming_script(hours))
        assert moved == 3
        return self.sh(script, *started)

    def start(self, unit, now=0):
        return self.sh(re.search("ExecStart=(.*)", (self.units / unit).read_text())[1], now=now)

    def powers_off_at(self, now):
        return self.start("gpurig-stop.service", now).startswith("poweroff")


@pytest.fixture
def machine(tmp_path):
    machine = Machine(tmp_path)
    assert "enable gpurig-stop.timer gpurig-stop-reset.service" in machine.arm(8)
    assert not machine.powers_off_at(60)
    return machine


def test_it_warns_and_powers_off_on_time_across_a_reboot(machine):
    machine.booted = HOUR
    assert "powers off in 10 minutes" in machine.start("gpurig-stop.service", 8 * HOUR - 570)
    assert [machine.powers_off_at(8 * HOUR + late) for late in (-1, 0)] == [False, True]


def test_reboot_over_the_deadline_buys_no_time(machine):
    machine.booted = 8 * HOUR + 120
    assert machine.powers_off_at(machine.booted + 30)


@pytest.mark.parametrize(("forced", "started"), [(False, 8 * HOUR + 120), (True, 24 * HOUR)])
def test_next_start_gets_the_full_time_again(machine, forced, started):
    if not forced:
        machine.start("gpurig-stop-reset.service")
    machine.booted = started
    assert [machine.powers_off_at(started + it) for it in (30, 8 * HOUR)] == [False, True]


def test_limit_can_be_changed_and_turned_off(machine):
    machine.arm(12, "100")
    assert [machine.powers_off_at(12 * HOUR + late) for late in (99, 100)] == [False, True]
    machine.arm(0)
    assert not machine.powers_off_at(1000 * HOUR)


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="needs systemd-analyze")
def test_units_pass_systemds_own_check(machine):
    units = list(machine.units.iterdir())
    done = subprocess.run(["systemd-analyze", "verify", *units], capture_output=True, text=True)
    assert (len(units), done.returncode, "gpurig" in done.stderr) == (3, 0, False), done.stderr
