"""A tiny spec on a virtual machine with systemd. The `driver` area has the slower cases."""

import pytest

from tests.support.provisioning import SPEC
from tests.support.virtual_machines import PASSWORD

pytestmark = pytest.mark.xdist_group("virtual_machines")

ODD = 'a  b $HOME "c" \\d'
SHOW = "printenv CUDA_VERSION ODD; command -v python; cat /opt/gpurig/project/run.sh ~/.inputrc"
SHOWN = ["10.2.89", ODD, "/opt/gpurig/bin/python", "echo hello", "set bell-style none"]


def test_check_changes_nothing_on_a_bare_host(tiny, machine):
    before = machine.listing()
    assert tiny.changes(machine, "--check", "--gpu", "k80", "--reboot", driver=True)
    assert {it for it in machine.listing() ^ before if "/var/lib/systemd" not in it} == set()


def test_sudo_password_behind_a_jump_host(tiny, machine, tmp_path):
    key = f"HostName 127.0.0.1\nIdentityFile {machine.key}\n"
    with (machine.folder / "ssh_config").open("a") as config:
        config.write(f"Host gate\nUser admin\nPort {machine.port}\n{key}")
        # Port 22 of that address is the guest's, which only the jump host reaches.
        config.write(f"Host box\nUser careful\nProxyJump gate\nHostKeyAlias box\n{key}")
    with (machine.folder / "known_hosts").open("a") as known:
        known.write(f"box {machine.host_key}\n")
    box = {"target": ["--host", "box"]}
    assert tiny.run(machine, **box).errors[0]["code"] == "no-sudo"
    (tmp_path / "password").write_text(PASSWORD)
    flags = ["--", "--become-password-file", tmp_path / "password"]
    assert tiny.changes(machine, *flags, **box)
    assert tiny.changes(machine, *flags, **box) == 0
    assert machine.run("small; stat -c %U ~/.inputrc", user="careful") == "small 1.0\ncareful\n"


def test_the_specs_user_has_it_all_however_a_job_starts(tiny, machine):
    (tiny.project / "run.sh").write_text("echo hello\n")
    tiny.edit(f"{SPEC}user: alice\nfiles: run.sh\nenv: {{ODD: '{ODD}'}}\n")
    assert tiny.changes(machine)
    machine.run(f"cat >~/show <<'END'\n{SHOW}\nEND", user="alice")
    job = "* * * * * sh show >new; mv new seen"
    machine.run(f"(crontab -l; echo '{job}') | crontab -", user="alice")
    unit = "systemd-run --quiet --wait --pipe --uid alice -p EnvironmentFile=/etc/default/gpurig"
    seen = {
        "login shell": machine.run("su --login alice -c 'sh show'"),
        "ssh": machine.ssh("sh show", user="alice"),
        "systemd": machine.run(f"{unit} sh /home/alice/show </dev/null"),
        "cron": machine.run("timeout 200 sh -c 'until cat seen; do sleep 1; done'", user="alice"),
    }
    assert {how: it.splitlines() for how, it in seen.items()} == dict.fromkeys(seen, SHOWN)
    assert tiny.changes(machine) == 0
