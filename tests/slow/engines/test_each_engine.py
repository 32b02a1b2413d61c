"""Builds, checks, saves and pushes on Docker's two stores, and on Podman with and without root."""

import io
import json
import os
import shutil
import subprocess
import uuid
from contextlib import closing
from functools import partial
from types import SimpleNamespace

import pytest

from gpurig.findings import ToolFailed
from gpurig.image import engine as engine_module
from gpurig.image import preloader as preloader_module
from gpurig.image.archive import archive_chunks
from gpurig.image.engine import LABEL, Engine
from gpurig.image.entries import file
from gpurig.image.oci import Layer, digest_of, make_image, memory_layer
from gpurig.layers.cache import cached_layer
from gpurig.layers.image_stack import image_stack
from gpurig.layers.plan import plan_layers
from gpurig.lock.file import read_lock
from gpurig.sandbox.container import ContainerSandbox
from gpurig.store.cache import cache_folder
from tests.support.busy_package import busy_changes
from tests.support.engine_proxy import failing_engine
from tests.support.engines import KINDS, running_engine
from tests.support.faults import Builds
from tests.support.registry import login, running_registry
from tests.support.running import STRANGER, default_lock, gpurig

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="starting an engine needs root")


@pytest.fixture(
    scope="module", params=[pytest.param(it, marks=pytest.mark.xdist_group(it)) for it in KINDS]
)
def other(request):
    with running_engine(request.param) as running:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("DOCKER_HOST", running.env["DOCKER_HOST"])
            running.engine = Engine()
        running.api = running.engine.client.api
        yield running


@pytest.fixture(scope="module")
def reference(locked_tiny_project, tiny_env, new_tag):
    """The tiny image, as the machine's own engine builds it."""
    flags = ["--locked", "--no-verify", "--json", "--tag", new_tag()]
    return gpurig("build-image", *flags, cwd=locked_tiny_project, env=tiny_env).succeeded().json


@pytest.fixture(scope="module")
def tiny(other, reference, locked_tiny_project, tiny_mirrors, tmp_path_factory):
    """The same from an empty cache, so that dpkg runs in the other engine."""
    cache = tmp_path_factory.mktemp("cache")
    env = tiny_mirrors.env | other.env | {"GPURIG_CACHE": str(cache)}
    flags = ["--locked", "--no-verify", "--json", "--tag", "tiny:v1"]
    ran = gpurig("build-image", *flags, cwd=locked_tiny_project, env=env).succeeded()
    return SimpleNamespace(result=ran.json, env=env, cache=cache)


def noise(name):
    return memory_layer(name, [file(name, os.urandom(200_000))])


def image_of(*layers):
    return make_image(layers, {"Labels": {LABEL: "image"}})


def test_image_is_the_same_and_is_saved_whole(other, tiny, reference):
    assert (tiny.result["id"], tiny.result["layers"]) == (reference["id"], reference["layers"])
    with other.engine.saved("tiny:v1") as saved:
        assert saved.id == reference["id"]
        assert all(it.is_intact() for it in saved.layers)


def test_verify_runs_its_checks_and_claims_no_gpu(tiny):
    """The tiny image has a real Debian and a real environment, but no real CUDA or Python."""
    ran = gpurig("verify", "--image", "tiny:v1", "--json", env=tiny.env)
    failed = {error["problem"].split()[0] for error in ran.errors}
    assert (ran.status, ran.json["gpu"], ran.json["passed"] > 5) == (1, "not-run", True), ran.stdout
    assert not failed & {"debian_packages_match_the_lock", "shell_has_the_variables[login]"}


@pytest.fixture
def shell_env(other, tiny):
    """A rootless engine must be able to read the cache, since parts of it are mounted."""
    return tiny.env | {"GPURIG_CACHE": str(other.home / "cache")}


def test_shell_writes_as_the_caller(other, shell_env):
    (here := other.home / "work").mkdir()
    os.chown(here, owner := STRANGER if "rootless" in other.kind else 0, 0)
    flags = ["shell", "--image", "tiny:v1", "--command", "cat >out; small; exit 7"]
    ran = gpurig(*flags, input="typed", cwd=here, env=shell_env)
    assert (ran.status, ran.stdout) == (7, "small 1.0\n"), ran.stderr
    assert ((here / "out").read_text(), (here / "out").stat().st_uid) == ("typed", owner)


def test_a_chosen_gpu_is_passed_in_or_refused(other, shell_env):
    flags = ["shell", "--image", "tiny:v1", "--gpus", "0", "--command", "echo $CARD"]
    refused = gpurig(*flags, env=shell_env, cwd=other.home)
    assert (refused.status, "cannot pass in a GPU" in refused.stderr) == (3, True), refused.stderr
    if "podman" in other.kind:
        card = {"name": "0", "containerEdits": {"env": ["CARD=first"]}}
        spec = {"cdiVersion": "0.5.0", "kind": "nvidia.com/gpu", "devices": [card]}
        (other.home / "cdi/nvidia.json").write_text(json.dumps(spec))
        assert gpurig(*flags, env=shell_env, cwd=other.home).succeeded().stdout == "first\n"


def test_an_edit_leaves_no_dangling_image(other, tiny, tiny_project):
    flags, spec = ["build-image", "--no-verify", "--tag", "edited:v1"], tiny_project / "gpurig.yaml"
    for old, new in (("pip: tree", "pip: leaf"), ("apt: small", "apt: small, other")):
        spec.write_text(spec.read_text().replace(old, new))
        gpurig(*flags, cwd=tiny_project, env=tiny.env).succeeded()
    assert [it for it in other.api.images() if not it["RepoTags"]] == []
    assert other.api.containers(all=True) == []


def test_apt_gives_the_same_layer_on_the_images_own_layers(other, tiny, tiny_project, monkeypatch):
    monkeypatch.setenv("GPURIG_CACHE", str(tiny.cache))
    lock, sandbox = read_lock(tiny_project / "gpurig.lock"), ContainerSandbox(other.engine)
    layers = {it.name: cached_layer(it.name, it.key) for it in plan_layers(lock)}
    arguments = ([layers["os"], layers["apt"]], [layers["cuda"]], sandbox)
    expected, copies, copy = busy_changes(*arguments), [], other.api.put_archive
    monkeypatch.setattr(other.api, "put_archive", lambda *it: copies.append(it) or copy(*it))
    assert busy_changes(*arguments, image_stack(lock, layers["apt"])) == expected
    assert (len(copies) == 1) == (other.kind in ("overlay2", "containerd"))


def test_only_the_layers_that_it_lacks_are_sent(other, monkeypatch):
    low, old, new, high = map(noise, ("low", "old", "new", "high"))
    other.engine.load(image_of(low, old, high), "layers:v1")
    sent = []

    def counted(*arguments, **options):
        sent.append(b"".join(archive_chunks(*arguments, **options)))
        return iter(sent[-1:])

    monkeypatch.setattr(engine_module, "archive_chunks", counted)
    other.engine.load(image := image_of(low, new, high), "layers:v1")
    assert [len(it) // low.size for it in sent] == [1 if other.kind == "containerd" else 2]
    with other.engine.saved("layers:v1") as saved:
        assert (saved.id, all(it.is_intact() for it in saved.layers)) == (image.id, True)


def test_layers_that_it_has_are_not_preloaded(other, monkeypatch):
    held, new = noise("held"), noise("new")
    other.engine.load(image_of(held), "layers:v1")
    monkeypatch.setattr(preloader_module, "_WORTH_BYTES", held.size)
    for layers, expected in (([held], 0), ([held, new], 1)):
        with closing(preloader_module.Preloader(other.engine)) as preloader:
            preloader.offer(layers)
            preloader._pool.shutdown()
            assert len(other.api.images(filters={"label": f"{LABEL}=preload"})) == expected


def test_a_layer_that_it_only_seems_to_have_is_sent_after_all(other, monkeypatch):
    image = image_of(noise("absent"), noise("top"))
    monkeypatch.setattr(Engine, "_held_layers", lambda *_: {image.layers[0].digest})
    other.engine.load(image, "again:v1")
    with other.engine.saved("again:v1") as saved:
        assert (saved.id, all(it.is_intact() for it in saved.layers)) == (image.id, True)


def test_a_layer_that_cannot_be_unpacked_is_a_failure(other):
    junk = noise("cut").open().read(100_000)
    broken = Layer("broken", digest_of(junk), len(junk), partial(io.BytesIO, junk))
    with pytest.raises(ToolFailed, match="loading broken:v1"):
        other.engine.load(image_of(broken), "broken:v1")


def test_push_is_compressed_and_sends_nothing_twice(other, tiny, reference, tmp_path):
    with running_registry(tmp_path) as registry:
        (tmp_path / "config.json").write_text(json.dumps(login(registry)))
        flags = ["push", "--json", "--to", f"{registry.host}/team/env:v1", "--image"]
        settings = {"DOCKER_CONFIG": str(tmp_path)}
        first = gpurig(*flags, "tiny:v1", env=tiny.env | settings).succeeded().json
        second = gpurig(*flags, reference["image"], env=settings).succeeded().json
    assert (first["sent"], second["sent"]) == (len(reference["layers"]), 0)
    assert first["reference"] == second["reference"]
    stored = sum(it.stat().st_size for it in (tmp_path / "data").rglob("data"))
    assert stored < sum(it["size"] for it in reference["layers"]) / 2


def test_next_build_recovers_from_a_kill_and_a_lost_engine(other, tiny, tiny_project, tiny_mirrors):
    mirrors = SimpleNamespace(env=tiny_mirrors.env | other.env)

    def new_tag():
        return f"fault:{uuid.uuid4().hex}"

    builds = Builds(tiny_project, tiny.cache, mirrors, other.engine, new_tag, tiny.result["id"])
    [apt] = (it["digest"][7:] for it in tiny.result["layers"] if it["name"] == "apt")
    shutil.rmtree(tiny.cache / "builds")
    (tiny.cache / f"layers/{apt}.tar").unlink()
    with builds.started() as build:
        while len(builds.in_engine()) < 2:  # Its sandbox: an image and a container.
            assert build.poll() is None
    with failing_engine(lambda it: "/wait" in it, 0, other.env["DOCKER_HOST"]) as proxy:
        assert builds.run(env=proxy.env).errors[-1]["code"] == "engine-failed"
    builds.assert_recovers()


def test_default_lock_gives_the_same_image_which_passes(other, default_build, tmp_path):
    """Every layer that is made in a sandbox is made again, in this engine."""
    for name in ("layers", "store"):
        subprocess.run(["cp", "--archive", "--link", cache_folder(name), tmp_path], check=True)
    for plan in (it for it in plan_layers(default_lock()) if it.is_sandboxed):
        (tmp_path / f"layers/{plan.key}.json").unlink()
    env = other.env | {"GPURIG_CACHE": str(tmp_path)}
    built = gpurig("build-image", "--spec", "cuda10.2", "--locked", "--json", env=env).succeeded()
    assert [built.json[it] for it in ("id", "layers", "passed")] == [
        default_build.result[it] for it in ("id", "layers", "passed")
    ]
    (tmp_path / "bench.yaml").write_text("workloads: [conv]\ndevices: [cpu]\n")
    gpurig("bench", "--config", "bench.yaml", env=env, cwd=tmp_path).succeeded()
    assert list(tmp_path.glob("bench-results/*.html"))
    other.api.remove_image(built.json["image"])
