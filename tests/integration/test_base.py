"""A tiny spec on an image of the user's."""

from gpurig.image.entries import file
from gpurig.image.oci import make_image, memory_layer
from gpurig.layers.build import build_layers
from gpurig.layers.plan import os_plan
from gpurig.lock.file import read_lock
from gpurig.progress import Progress
from gpurig.sandbox.machine import Machine
from gpurig.store.store import Store
from tests.support.projects import output_in
from tests.support.running import default_lock, gpurig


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
