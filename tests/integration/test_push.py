import json
import os
import re
import uuid

import pytest
import requests

from gpurig.commands.push import destination
from gpurig.findings import BadInput
from gpurig.image.archive import write_archive
from gpurig.image.distribution import Repository
from gpurig.image.entries import file
from gpurig.image.oci import digest_of, make_image, memory_layer
from gpurig.image.registry import push as push_by_engine
from gpurig.progress import Progress
from tests.support.registry import PASSWORD, USER, login, running_registry
from tests.support.running import NO_ENGINE, gpurig

MANIFEST = "application/vnd.docker.distribution.manifest.v2+json"


@pytest.fixture(scope="module")
def registry(tmp_path_factory):
    with running_registry(tmp_path_factory.mktemp("registry")) as running:
        yield running


def image_of(*contents):
    return make_image([memory_layer("a", [file(content, content)]) for content in contents], {})


def push(folder, config, *flags):
    (folder / "config.json").write_text(json.dumps(config))
    env = {"DOCKER_CONFIG": str(folder), "PATH": f"{folder}:{os.environ['PATH']}"}
    return gpurig("push", *flags, env=env)


def uploads(registry):
    return len(
        re.findall(r'"PUT /v2/\S+/blobs/uploads/\S+ HTTP/1.1" 201', registry.log.read_text())
    )


def test_only_what_the_registry_lacks_is_sent(registry, engine, new_tag, tmp_path):
    cuda, torch, old, new = (uuid.uuid4().hex for _ in range(4))
    name, before = f"{registry.host}/team/env", uploads(registry)
    engine.load(image_of(cuda, torch, old), tag := new_tag())
    first = push(tmp_path, login(registry), "--image", tag, "--to", f"{name}:v1").succeeded()
    assert uploads(registry) - before == 4  # With the configuration.
    assert engine.client.api.inspect_image(tag)["RepoTags"] == [tag]

    # An archive this time, with a credential helper.
    write_archive(image := image_of(cuda, torch, new), "a:b", tmp_path / "a.tar")
    secret = json.dumps({"Username": USER, "Secret": PASSWORD})
    (tmp_path / "docker-credential-ours").write_text(f"#!/bin/sh\necho '{secret}'\n")
    (tmp_path / "docker-credential-ours").chmod(0o755)
    flags = ["--image", tmp_path / "a.tar", "--to", f"{name}:v2", "--json"]
    second = push(tmp_path, {"credHelpers": {registry.host: "ours"}}, *flags).succeeded().json
    assert (uploads(registry) - before, second["sent"]) == (6, 1)
    assert image.id not in engine.client.api.images(quiet=True)

    for version, reference in (("v1", first.stdout.strip()), ("v2", second["reference"])):
        url = f"http://{registry.host}/v2/team/env/manifests/{version}"
        manifest = requests.get(url, auth=(USER, PASSWORD), headers={"Accept": MANIFEST})
        assert reference == f"{name}@{digest_of(manifest.content)}"
    assert manifest.json()["config"]["digest"] == image.id


def test_refusal_names_the_login_and_moves_no_tag(registry, engine, new_tag, tmp_path):
    name = f"{registry.host}/team/other:v1"
    engine.load(image_of(uuid.uuid4().hex), tag := new_tag())
    engine.load(earlier := image_of(uuid.uuid4().hex), name)
    try:
        for config in ({}, login(registry, "hunter2"), {"credsStore": "absent"}):
            ran = push(tmp_path, config, "--image", tag, "--to", name, "--json")
            assert (ran.status, ran.errors[0]["code"]) == (3, "push-refused"), ran.stdout
            assert "hunter2" not in ran.stdout + ran.stderr
            assert engine.client.api.inspect_image(name)["Id"] == earlier.id
    finally:
        engine.client.images.remove(name)


@pytest.mark.parametrize(
    ("image", "to", "name"),
    [
        ("gpurig:cuda11", "localhost:5000/env", "localhost:5000/env:cuda11"),
        ("gpurig:cuda11", "team/env:v1", "team/env:v1"),
        ("localhost:5000/env", None, "localhost:5000/env:latest"),
        ("a:b.tar", "team/env", "team/env:latest"),
        ("sha256:0123abcd", "team/env", "team/env:latest"),
    ],
)
def test_destination(image, to, name):
    assert destination(image, to) == name


@pytest.mark.parametrize(
    ("image", "to"),
    [
        ("gpurig:a", None),
        ("out/a.tar", None),
        ("a", "localhost:5000"),
        ("a", "http://b/c"),
        ("a", "b/C"),
    ],
)
def test_bad_destination(image, to):
    with pytest.raises(BadInput):
        destination(image, to)


def test_dry_run():
    ran = gpurig("--dry", "push", "--spec", "cuda11", "--to", "localhost:1/env", env=NO_ENGINE)
    assert ran.succeeded().stdout == "Would push gpurig:cuda11 to localhost:1/env:cuda11.\n"


def test_a_token_is_fetched_and_renewed(server):
    """Hosted registries answer 401 with the address of a service that gives a token."""
    (server.folder / "v2/a/blobs").mkdir(parents=True)
    (server.folder / "v2/a/blobs/x").touch()
    server.more_headers = {"WWW-Authenticate": f'Bearer realm="{server.url}/token",service="a,b"'}
    asked = "token?service=a,b&scope=repository:a:pull,push"
    (server.folder / asked).write_text('{"token": "t"}')
    repository = Repository(server.url, "a", (USER, PASSWORD), True)
    for name, is_there in (("x", True), ("y", False)):
        server.faults[f"v2/a/blobs/{name}"] = [401]
        assert repository.has_blob(name) == is_there
    assert [it for it, _ in server.requests].count(asked) == 2


def test_a_layer_that_the_engine_compressed_is_not_sent_again(
    registry, engine, tmp_path, monkeypatch
):
    name, image = f"{registry.host}/team/mixed", image_of(uuid.uuid4().hex)
    (tmp_path / "config.json").write_text(json.dumps(login(registry)))
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    with engine.loaded(image) as tag:
        assert push_by_engine(engine, tag, f"{name}:v1", Progress()).sent == 1
    write_archive(image, "a:b", tmp_path / "a.tar")
    flags = ["--image", tmp_path / "a.tar", "--to", f"{name}:v2", "--json"]
    assert gpurig("push", *flags, env=NO_ENGINE).succeeded().json["sent"] == 0
