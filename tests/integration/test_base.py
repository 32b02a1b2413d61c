"""A tiny spec on an image of the user's."""

import json
import uuid
from types import SimpleNamespace

import pytest
from docker.errors import DockerException

from gpurig.image.entries import file
from gpurig.image.oci import make_image, memory_layer
from gpurig.image.registry import push
from gpurig.layers.build import build_layers
from gpurig.layers.plan import os_plan
from gpurig.lock.file import read_lock
from gpurig.lock.sources.base_image import _pull, pin_base
from gpurig.progress import Progress
from gpurig.sandbox.machine import Machine
from gpurig.store.store import Store
from tests.support.projects import output_in
from tests.support.registry import login, running_registry
from tests.support.running import GPURIG, default_lock, gpurig
from tests.support.sshd import ssh_server


def test_base_lies_lowest_and_is_pinned(engine, new_tag, tmp_path, tiny_env, tiny_project):
    machine, base_tag, tag = Machine(None, Progress()), new_tag(), new_tag()
    lock = default_lock()
    [debian] = build_layers([os_plan(lock)], lock, Store(Progress()), lambda: machine.sandbox)
    marker = memory_layer("marker", [file("etc/marker", "first\n"), file("etc/.wh.issue", "")])
    base = make_image([debian, marker], {"Env": ["MINE=1", "PATH=/mine:/usr/bin"]})
    engine.load(base, base_tag)
    with (tiny_project / "gpurig.yaml").open("a") as spec:
        spec.write(f"base: {base_tag}\nuser: dev\n")
    flags = ["build-image", "--no-verify", "--json", "--tag", tag]
    ran = gpurig(*flags, cwd=tiny_project, env=tiny_env).succeeded()
    assert [it["digest"] for it in ran.json["layers"][:2]] == [debian.digest, marker.digest]
    assert read_lock(tiny_project / "gpurig.lock").base.version == base.id
    said = output_in(
        tag, 'cat /etc/marker; ls /etc | grep issue; small; id -un; echo "$MINE ${PATH##*:}"'
    )
    assert said.splitlines() == ["first", "small 1.0", "dev", "1 /mine"]


def test_a_pulled_base_is_pinned_by_its_own_repository(engine, tmp_path, monkeypatch):
    monkeypatch.setenv("GPURIG_CACHE", str(tmp_path / "cache"))
    files = [file(it, uuid.uuid4().hex) for it in ("bin/bash", "lib/libc.so.6")]
    image = make_image([memory_layer("os", files)], {})
    with running_registry(tmp_path) as registry, engine.loaded(image) as tag:
        (tmp_path / "config.json").write_text(json.dumps(login(registry)))
        monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
        names = [f"{registry.host}/{it}:v1" for it in ("a-copy", "base")]
        pushed = [push(engine, tag, it, Progress()) for it in names]
        try:
            assert pin_base(names[1], tmp_path, Store(Progress())).reference == pushed[1].reference
        finally:
            engine.client.images.remove(names[1])


def test_a_failed_pull_gives_its_reason():
    messages = [{"status": "Pulling"}, {"error": "no matching manifest for linux/amd64"}]
    client = SimpleNamespace(api=SimpleNamespace(pull=lambda *_, **__: messages))
    with pytest.raises(DockerException, match="no matching manifest"):
        _pull(client, "a:b")


def test_an_engine_is_reached_over_ssh(engine, tmp_path):
    with ssh_server(tmp_path) as server:
        with (tmp_path / "ssh").open("r+") as script:
            text = script.read().replace("-F none", f"-F none -i {server.key}")
            script.seek(0)
            script.write(text)
        env = server.env | {"DOCKER_HOST": f"ssh://{server.address}"}
        ran = gpurig("verify", "--image", "gpurig-test:absent", "--json", env=env, program=GPURIG)
    assert ran.errors[0]["code"] == "image-missing", ran.stdout
