"""Whole builds of a tiny spec."""

import json
import os
import signal
import subprocess
import time
from pathlib import Path
from types import SimpleNamespace

import pytest

from gpurig.image.archive import open_archive
from gpurig.image.engine import LABEL, OWNER
from tests.support import reproducing
from tests.support.running import GPURIG, NO_ENGINE, gpurig, needs_root
from tests.support.tools import tool


@pytest.fixture(scope="module")
def built(locked_tiny_project, tiny_mirrors, new_tag):
    """From an empty cache, by a member of the docker group who is not root."""
    with reproducing.folder_for_anyone() as folder:
        ran = reproducing.build_in_docker_without_root(
            locked_tiny_project, folder, new_tag(), tiny_mirrors.env
        )
        yield SimpleNamespace(result=ran.json, archive=folder / "project/image.tar")


@needs_root
def test_same_lock_gives_the_same_image(built, locked_tiny_project, tiny_mirrors, tmp_path):
    ran, archive = reproducing.build_in_a_chroot_on_another_day(
        locked_tiny_project, tmp_path, tiny_mirrors.env
    )
    assert "No Docker engine answers" in ran.stderr
    assert archive.name == "team-env-v1.tar"
    reproducing.assert_same_image(built.archive, archive)
    assert ran.json["id"] == built.result["id"]


def test_image_holds_the_packages_and_the_users_dotfiles(built, engine):
    script = """
        small; id -un small; ls /etc/issue*; ls -A /etc/skel | grep 'vim\\|input'
        cd /opt/gpurig; head -1 bin/tree; cat lib/python3.10/where.py; ls lib/*/site-packages/tree
        ls lib/python3.10/__pycache__ | grep -c stale; ldconfig -p | grep -o '/usr/local/.*'
    """
    output = engine.client.containers.run(built.result["image"], ["sh", "-c", script], remove=True)
    assert output.decode().splitlines() == [
        *("small 1.0", "small", "/etc/issue", ".inputrc"),
        *("#!/opt/gpurig/bin/python", "PREFIX = '/opt/gpurig'"),
        *("__init__.py", "__pycache__", "données é.py"),
        *("0", "/usr/local/cuda/lib64/libcudart.so.10.2", "/usr/local/cuda/lib64/libcudart.so"),
    ]


@pytest.mark.parametrize("transport", ["oci-archive", "docker-archive"])
def test_skopeo_reads_the_archive(built, tmp_path, transport):
    copy = ["copy", "--quiet", f"{transport}:{built.archive}", f"dir:{tmp_path}/copy"]
    subprocess.run([tool("skopeo"), "--insecure-policy", *copy], check=True)
    manifest = json.loads((tmp_path / "copy/manifest.json").read_text())
    assert manifest["config"]["digest"] == built.result["id"]


def test_docker_loads_the_archive_and_saves_one_that_we_read(built, engine, tmp_path):
    tag = built.result["image"]
    engine.client.images.remove(tag)
    subprocess.run(["docker", "load", "--quiet", "--input", built.archive], check=True)
    subprocess.run(["docker", "save", "--output", tmp_path / "saved.tar", tag], check=True)
    with open_archive(tmp_path / "saved.tar") as saved:
        assert saved.id == built.result["id"]
        assert [it.size for it in saved.layers] == [it["size"] for it in built.result["layers"]]


@pytest.mark.parametrize(
    "env", [{}, pytest.param(NO_ENGINE, marks=needs_root)], ids=["docker", "chroot"]
)
def test_verify_judges_an_archive(built, env):
    """The tiny image has a real Debian and a real environment, but no real CUDA or Python."""
    ran = gpurig("verify", "--image", built.archive, "--require-gpu", "--json", env=env)
    failed = {error["problem"].split()[0] for error in ran.errors}
    assert (ran.status, ran.json["gpu"], ran.errors[-1]["code"]) == (1, "not-run", "gpu-not-run")
    assert "cuda_libraries_load" in failed
    assert not failed & {"debian_packages_match_the_lock", "shell_has_the_variables[login]"}
    assert ran.json["passed"] > 5


def test_edit_relocks_and_rebuilds_only_what_changed(built, tiny_project, tiny_env, new_tag):
    options = {"cwd": tiny_project, "env": tiny_env}
    flags = ["build-image", "--no-verify", "--json", "--tag"]
    assert gpurig(*flags, new_tag(), **options).succeeded().json["id"] == built.result["id"]
    spec = tiny_project / "gpurig.yaml"
    spec.write_text(spec.read_text().replace("pip: tree", "pip: leaf"))
    ran = gpurig(*flags, new_tag(), **options).succeeded()
    assert "- wheel tree 1.0" in ran.stderr
    new_layers = [it["name"] for it in ran.json["layers"] if it not in built.result["layers"]]
    assert new_layers == ["small-wheels", "settings"]
    offline = gpurig(*flags, new_tag(), "--offline", **options).succeeded()
    assert (offline.json["id"], "Building" in offline.stderr) == (ran.json["id"], False)


def test_unchanged_build_only_tags_the_image(built, tiny_project, tiny_env, engine, new_tag):
    def build():
        flags = ["build-image", "--no-verify", "--json", "--tag", new_tag()]
        ran = gpurig(*flags, cwd=tiny_project, env=tiny_env).succeeded()
        assert engine.client.images.get(ran.json["image"]).id == ran.json["id"]
        return ran.json | {"image": None, "changes": []}, "Loading" in ran.stderr

    dotfile = tiny_project / "dots/inputrc"
    dotfile.write_text("set bell-style visible\n")
    first, loaded = build()
    assert (loaded, build()) == (True, (first, False))

    lock = tiny_project / "gpurig.lock"
    lock.write_bytes(lock.read_bytes().replace(b"\n", b"\r\n"))
    assert [build(), build()] == [(first, True), (first, False)]

    engine.client.images.remove(first["id"], force=True)
    assert build() == (first, True)
    for record in Path(tiny_env["GPURIG_CACHE"], "builds").iterdir():
        record.write_text('{"layers": [1]}')
    assert build() == (first, True)

    dotfile.write_text("set bell-style audible\n")
    stale = gpurig("build-image", "--no-verify", "--locked", cwd=tiny_project, env=tiny_env)
    assert (stale.status, "[stale-lock]" in stale.stderr) == (2, True)
    assert build()[0]["id"] != first["id"]


def test_additions_get_small_layers_of_their_own(tiny_project, tiny_env, built, engine, new_tag):
    spec = tiny_project / "gpurig.yaml"
    spec.write_text(spec.read_text().replace("apt: small", "apt: small, other"))
    flags, options = (
        ["build-image", "--no-verify", "--json"],
        {"cwd": tiny_project, "env": tiny_env},
    )
    ran = gpurig(*flags, "--tag", new_tag(), **options).succeeded()
    new_layers = [it["name"] for it in ran.json["layers"] if it not in built.result["layers"]]
    assert new_layers == ["added-apt", "settings"]
    script = "small; other; ls /etc/issue*; ldconfig -p | grep -c cudart.so.10; dpkg --audit"
    said = engine.client.containers.run(ran.json["image"], ["sh", "-ec", script], remove=True)
    assert said.decode().splitlines() == ["small 1.0", "other 1.0", "/etc/issue", "1"]


def test_stopped_build_leaves_nothing_behind(tiny_project, tiny_mirrors, engine, tmp_path):
    def ours():
        """Other tests use the engine meanwhile."""
        api, owner = engine.client.api, f"-{build.pid}-"
        containers = api.containers(all=True, filters={"label": OWNER})
        tags = [tag for it in api.images(filters={"label": LABEL}) for tag in it["RepoTags"] or ()]
        return [it for it in containers if owner in it["Labels"][OWNER]], [
            it for it in tags if owner in it
        ]

    env = os.environ | tiny_mirrors.env | {"GPURIG_CACHE": str(tmp_path / "cache")}
    with subprocess.Popen([*GPURIG, "build-image"], cwd=tiny_project, env=env) as build:
        while not (sandboxes := ours()[0]) and build.poll() is None:
            time.sleep(0.2)
        build.send_signal(signal.SIGTERM)
    assert (build.returncode, ours()) == (130, ([], []))
    assert os.listdir(tmp_path / "cache/tmp") == []
    volumes = {mount["Name"] for it in sandboxes for mount in it["Mounts"]}
    assert volumes.isdisjoint(volume.name for volume in engine.client.volumes.list())
