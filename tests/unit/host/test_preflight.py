"""How the playbook judges a host, without one."""

import json
import os
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from gpurig import shipped
from gpurig.compat import drivers
from gpurig.compat.drivers import driver_offers, judge_gpus, judge_simulation
from gpurig.compat.stack import Stack
from gpurig.doctor.commands import driver_command
from gpurig.findings import BadInput
from gpurig.host.cards import card_table
from gpurig.host.manifest import manifest_bytes
from gpurig.host.variables import activate_script
from gpurig.layers.environment import Layout
from gpurig.spec.load import parse_spec
from tests.support.running import NO_ENGINE, default_lock, gpurig

PREFLIGHT, VARIABLES = (
    runpy.run_path(str(shipped.ANSIBLE / f"roles/plugins/filter_plugins/gpurig_{name}.py"))
    for name in ("preflight", "variables")
)
SYSTEMS = yaml.safe_load((shipped.ANSIBLE / "roles/preflight/vars/main.yml").read_text())[
    "preflight_systems"
]
TABLES = {
    cuda: card_table(Stack(cuda=cuda, torch=torch, toolkit="conda")).decode()
    for cuda, torch in (("10.2", "1.12.1"), ("13.0", "2.11.0"))
}
K80, T4, V100, A100, RTX5090 = "102d", "1eb8", "1db1", "20b0", "2b85"


def judged(system, pci, cuda="10.2", install=True, **found):
    options = {"gpu": "", "driver": install, "offers": driver_offers(system)}
    found |= {"system": [system], "pci": pci}
    return judge_gpus(found, TABLES[cuda], options | {"secure_boot": False})


def errors(plan):
    return [finding["code"] for finding in plan["findings"] if finding["severity"] == "error"]


@pytest.mark.parametrize(
    ("system", "pci", "cuda", "branch", "repository"),
    [
        *((it, [K80, K80], "10.2", 470, None) for it in SYSTEMS if it != "debian-13"),
        ("debian-12", [K80, T4], "10.2", 470, None),
        ("debian-11", [T4], "10.2", 535, None),
        ("debian-12", [T4], "10.2", 535, None),
        ("debian-12", [T4], "13.0", 580, "debian12"),
        ("debian-13", [V100], "10.2", 550, None),
        ("ubuntu-24.04", [V100], "10.2", 580, None),
    ],
)
def test_newest_branch_that_suits(system, pci, cuda, branch, repository):
    plan = judged(system, pci, cuda)
    assert (plan["offer"]["branch"], plan["offer"]["repository"]) == (branch, repository)
    assert not plan["findings"]


@pytest.mark.parametrize(
    ("system", "kernel", "codes"),
    [
        ("ubuntu-24.04", "6.8.0-90-generic", []),
        ("ubuntu-24.04", "6.14.0-37-generic", ["no-driver-available"]),
        ("debian-12", "6.12.57+deb12-amd64", []),
    ],
)
def test_470_is_not_installed_where_it_cannot_build(system, kernel, codes):
    assert errors(judged(system, [K80], kernel=[kernel])) == codes


@pytest.mark.parametrize("system", SYSTEMS)
@pytest.mark.parametrize(
    ("gpu", "pci", "cuda"),
    [("v100", V100, "10.2"), ("t4", T4, "10.2"), ("t4", T4, "13.0"), ("k80", K80, "10.2")],
)
def test_doctor_names_the_packages_that_the_playbook_installs(system, gpu, pci, cuda):
    command = driver_command(Stack(gpus=(gpu,), cuda=cuda), system)
    if offer := judged(system, [pci], cuda)["offer"]:
        assert f" {' '.join(offer['packages'])}`" in command
        assert (offer["pinning"] or "") in command
        assert ("NVIDIA's repository" in command) == bool(offer["repository"])
    else:
        assert "apt-get" not in command


@pytest.mark.parametrize(
    ("gpu", "distribution", "words"),
    [
        ("k80", "debian", "nvidia-tesla-470-kernel-dkms"),
        ("k80", None, "nvidia-utils-470-server` on Ubuntu, or `sudo apt-get install linux-headers"),
        ("rtx5090", "ubuntu", "nvidia-headless-580-server-open"),
        ("sm_20", "ubuntu", "nvidia-driver-390"),
        ("k80", "debian-13", "no package of it for debian-13"),
        ("t4", "fedora-41", "`cuda-drivers-580` from NVIDIA's repository for fedora"),
    ],
)
def test_doctor_without_a_release_or_an_offer(gpu, distribution, words):
    assert words in driver_command(Stack(gpus=(gpu,)), distribution)


@pytest.mark.heavy
@pytest.mark.parametrize("place", ["ansible", "gpurig/_shipped/ansible"], ids=["checkout", "wheel"])
def test_roles_choose_a_driver_in_an_ansible_that_cannot_import_gpurig(tmp_path, place):
    roles = tmp_path / "copy" / place / "roles"
    shutil.copytree(shipped.ANSIBLE / "roles", roles)
    shutil.copytree(Path(drivers.__file__).parent, tmp_path / "copy/gpurig/compat")
    (tmp_path / "gpurig.py").write_text("raise ImportError")
    (tmp_path / "cards").write_text(TABLES["10.2"])
    plans = """{% for name, system in preflight_systems.items() %}
        {{ {'system': [name]} | gpurig_judge_gpus(lookup('file', 'cards'), {'gpu': 't4',
        'driver': true, 'offers': system.drivers, 'secure_boot': false}) | to_json }}
    {% endfor %}"""
    play = {"hosts": "localhost", "gather_facts": False, "roles": [str(roles / "plugins")]}
    play["vars_files"] = [str(roles / "preflight/vars/main.yml")]
    play["tasks"] = [{"copy": {"content": plans, "dest": str(tmp_path / "plans")}}]
    (tmp_path / "play.yml").write_text(yaml.safe_dump([play]))
    folders = ("PYTHONPATH", "ANSIBLE_HOME", "ANSIBLE_REMOTE_TMP")
    env = os.environ | dict.fromkeys(folders, str(tmp_path)) | {"LC_ALL": "C.UTF-8"}
    command = [sys.executable, "-m", "ansible", "playbook", "play.yml"]
    ran = subprocess.run(command, cwd=tmp_path, env=env, input="", capture_output=True, text=True)
    assert ran.returncode == 0, ran.stdout + ran.stderr
    lines = (tmp_path / "plans").read_text().strip().splitlines()
    assert [json.loads(it) for it in lines] == [judged(system, [T4]) for system in SYSTEMS]


def test_open_module_and_fabric_manager_where_they_are_needed():
    assert "nvidia-kernel-open-dkms" in judged("debian-12", [RTX5090], "13.0")["offer"]["packages"]
    offer = judged("debian-12", [A100], "13.0", nvswitch=[""])["offer"]
    assert "nvidia-fabricmanager" in offer["packages"]


@pytest.mark.parametrize(
    ("system", "pci", "found", "code"),
    [
        ("debian-13", [K80], {}, "no-driver-available"),
        ("debian-12", [A100], {}, "gpu-too-new"),
        ("debian-12", [A100], {"install": False}, "gpu-too-new"),
        ("debian-12", [], {}, "no-gpu"),
        ("debian-12", ["ffff"], {}, "unknown-gpu"),
        ("debian-12", [K80], {"secure_boot": [""], "driver": ["418.67"]}, "secure-boot"),
        ("debian-12", [K80], {"runfile": [""], "driver": ["418.67"]}, "driver-from-runfile"),
        ("debian-12", [K80], {"install": False, "driver": ["418.67"]}, "driver-too-old"),
    ],
)
def test_stops(system, pci, found, code):
    assert errors(judged(system, pci, **found)) == [code]


@pytest.mark.parametrize(
    ("pci", "found", "codes"),
    [
        (["2901"] * 8, {}, ["fabric-manager"]),
        (["2901"] * 8, {"program": ["nv-fabricmanager"], "driver": ["580.95.05"]}, []),
        (["2901"], {}, []),
        ([A100] * 8, {"nvswitch": [""], "driver": ["580.95.05"]}, ["fabric-manager"]),
    ],
)
def test_switched_boards_without_a_fabric_manager(pci, found, codes):
    assert errors(judged("debian-12", pci, "13.0", **found)) == codes


def test_bare_host_with_secure_boot_builds_first_so_that_it_has_a_key():
    plan = judged("debian-12", [K80], secure_boot=[""])
    assert (plan["offer"]["branch"], plan["findings"]) == (470, [])


def test_working_driver_is_left_alone_only_if_it_suits():
    plan = judged("debian-13", [K80], driver=["450.80.02"], secure_boot=[""])
    assert (plan["offer"], plan["findings"]) == (None, [])
    installed = ["libcuda1 535.2-1", "nvidia-persistenced 535.1-1", "libnvidia-container1 1.2"]
    plan = judged("debian-12", [K80, T4], driver=["535.261.03"], package=installed)
    assert (plan["offer"]["branch"], plan["stale"]) == (470, ["libcuda1"])


def test_card_that_does_not_fit_beside_one_that_does():
    plan = judged("debian-12", [T4, RTX5090])
    assert (errors(plan), len(plan["findings"]), plan["cards"]) == ([], 1, ["t4"])


def test_transitional_package_is_refused():
    output = "Inst nvidia-utils-470-server (470.256.02-0u1 Ubuntu)\n"
    plan = judged("ubuntu-24.04", [K80])
    assert judge_simulation(output, plan) == []
    [stop] = judge_simulation(f"{output}Inst nvidia-dkms-535 (535.1-0u1 Ubuntu)", plan)
    assert "nvidia-dkms-535" in stop["problem"]


@pytest.mark.parametrize(
    ("system", "kernel", "in_archive", "expected"),
    [
        (
            "debian-12",
            "6.1.0-9-cloud-amd64",
            True,
            "headers-6.1.0-9-cloud-amd64 headers-cloud-amd64",
        ),
        ("debian-13", "6.12.38+deb13-amd64", False, "image-amd64 headers-amd64"),
        ("ubuntu-22.04", "6.8.0-1021-aws", True, "headers-6.8.0-1021-aws headers-aws"),
    ],
)
def test_kernel_packages(system, kernel, in_archive, expected):
    packages = PREFLIGHT["kernel_packages"](kernel, in_archive, SYSTEMS[system])
    assert packages == [f"linux-{name}" for name in expected.split()]


@pytest.mark.parametrize(
    ("found", "codes"),
    [
        ({}, []),
        ({"system": ["fedora-41"]}, ["unsupported-system"]),
        ({"machine": ["aarch64"]}, ["unsupported-system"]),
        ({"glibc": ["2.31"]}, ["glibc-too-old"]),
        ({"layer": []}, ["disk-full"]),
        ({"layer": [], "disk": ["prefix 50000 900000 /"]}, []),
    ],
)
def test_system(found, codes):
    layer = {"digest": "a", "role": "tvm", "size": 9 * 10**8, "packed_size": 10, "files": 1}
    sound = {"system": "debian-12", "machine": "x86_64", "glibc": "2.36", "uid": "0", "layer": "a"}
    sound |= {"prefix": "/opt/gpurig", "python": "", "disk": "prefix 50000 0 /"}
    options = {"systems": list(SYSTEMS), "glibc": "2.34", "root": True}
    options |= {"driver": False, "containers": False}
    options["environments"] = {"/opt/gpurig": {"layers": [layer]}}
    assert (
        errors(PREFLIGHT["judge_system"]({k: [v] for k, v in sound.items()} | found, options))
        == codes
    )


def test_pam_keeps_the_hosts_own_paths_and_language():
    ours = {"variables": {"LANG": "C", "A": "b c"}, "search_paths": {"PATH": ["/o"], "L": ["/l"]}}
    existing = 'PATH="/snap/bin"\n# BEGIN gpurig\nPATH="/old"\nL=/old\n# END gpurig\n'
    expected = {"A": "b c", "PATH": "/o:/snap/bin", "L": "/l"}
    assert VARIABLES["pam_variables"](existing, ours) == expected


@pytest.mark.parametrize("shell", ["sh", "bash"])
def test_activating_and_leaving(tmp_path, shell):
    for name in "ab":
        (tmp_path / name).write_text(activate_script(default_lock(), Layout(f"/envs/{name}")))
    script = 'env >0; . ./a; . ./b; echo "$PATH $CUDA_HOME $LANG"; deactivate; env >1'
    before = {"PATH": "/usr/bin:/bin", "CUDA_HOME": "it's theirs", "LANG": "de"}
    output = subprocess.check_output([shell, "-euc", script], cwd=tmp_path, env=before, text=True)
    path = "/envs/b/bin:/usr/local/nvidia/bin:/envs/b/cuda/bin:/usr/bin:/bin"
    assert output.split() == [path, "/envs/b/cuda", "de"]
    assert {*(tmp_path / "0").read_text().split()} == {*(tmp_path / "1").read_text().split()}


def test_later_layers_win_in_the_manifest():
    folder, text = ["dir", 0o755, 0, "", ""], ["file", 0o644, 1, "hash", ""]
    lower = {"opt/gpurig/a": folder, "opt/gpurig/a/x": text, "opt/gpurig/b": text, "etc/c": text}
    upper = {"opt/gpurig/a": text, "opt/gpurig/.wh.b": text, "usr/local/cuda": folder}
    layers = [{"name": it, "digest": it} for it in "lu"]
    files = yaml.safe_load(manifest_bytes(Layout("/e/x"), layers, [lower, upper]))["files"]
    assert {path: row[-1] for path, row in files.items()} == {
        "/e/x": 0,
        "/e/x/a": 1,
        "/e/x/cuda": 1,
    }


@pytest.mark.parametrize(
    ("typed", "prefix"),
    [
        ("~/envs/old/", "~/envs/old"),
        ("$HOME/e", "~/e"),
        ("//opt//a", "/opt/a"),
        ("/opt/gpurig/", None),
    ],
)
def test_prefix_as_typed(typed, prefix):
    assert parse_spec(f"cuda: 10.2\npython: 3.10\nprefix: {typed}".encode(), "s").prefix == prefix


@pytest.mark.parametrize(
    "typed", ["/", "/opt", "/usr/local", "/usr/lib/x", "~/", "envs/a", "/opt/a b", "/opt/gpurig/a"]
)
def test_bad_prefix(typed):
    with pytest.raises(BadInput, match="prefix"):
        parse_spec(f"cuda: 10.2\npython: 3.10\nprefix: {typed}".encode(), "s")


@pytest.mark.parametrize(
    "flags",
    [
        "",
        "--host a --inventory b,",
        "--host a;b",
        "--inventory absent.ini",
        "--host a --gpu k88",
        "--host a --key absent",
        "--host a --layers-url /srv",
        "--write-vars precious.yaml",
    ],
)
def test_bad_flags_are_refused_before_any_work(tmp_path, flags):
    (tmp_path / "precious.yaml").write_text("cuda: 10.2")
    env = NO_ENGINE | {"GPURIG_CACHE": str(tmp_path / "cache")}
    ran = gpurig("provision", "--json", *flags.split(), cwd=tmp_path, env=env)
    assert (ran.status, ran.errors[0]["code"]) == (2, "bad-flag")
    assert not (tmp_path / "cache").exists()
