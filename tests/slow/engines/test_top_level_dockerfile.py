"""`docker build .`, on a base image made here, gives what build-image gives."""

import subprocess
from pathlib import Path

import pytest

from gpurig.image.entries import file, open_tar, read_tar
from gpurig.image.oci import make_image, memory_layer
from gpurig.layers.build import build_layers
from gpurig.layers.environment import PREFIX
from gpurig.layers.plan import os_plan, plan_layers
from gpurig.lock.file import read_lock
from gpurig.lock.mirrors import conda_channel, debian_mirrors, pypi_index
from gpurig.lock.model import RELEASE_SUITE
from gpurig.progress import Progress
from gpurig.sandbox.machine import Machine
from gpurig.spec.locate import lock_path, shipped_specs
from gpurig.store.http import ca_bundle
from gpurig.store.store import Store
from tests.support.running import CHECKOUT, gpurig

CERTIFICATES = "/etc/ssl/builder.crt"

pytestmark = pytest.mark.xdist_group("dockerfile")


@pytest.fixture(scope="module")
def docker_build(engine, new_tag):
    """The base is Debian with Python and pip, like python:slim, with this machine's CAs."""
    lock, machine = read_lock(lock_path(shipped_specs()["cuda13"])), Machine(None, Progress())
    plans = [os_plan(lock), *(plan for plan in plan_layers(lock) if plan.name == "python")]
    layers = build_layers(plans, lock, Store(Progress()), lambda: machine.sandbox)
    trusted = Path(ca_bundle() or "/etc/ssl/certs/ca-certificates.crt")
    layers.append(memory_layer("trust", [file(CERTIFICATES.lstrip("/"), trusted)]))
    variables = [f"PATH={PREFIX}/bin:/usr/sbin:/usr/bin"]
    variables += [f"{name}={CERTIFICATES}" for name in ("SSL_CERT_FILE", "PIP_CERT")]
    bare, base = new_tag(), new_tag()
    engine.load(make_image(layers, {"Env": variables}), bare)
    with_pip = f"FROM {bare}\nRUN python3 -m ensurepip"
    subprocess.run(
        ["docker", "build", "-q", "-t", base, "-"], input=with_pip, text=True, check=True
    )

    def build(tag, **arguments):
        arguments |= {
            "BUILDER": base,
            "GPURIG_DEBIAN_MIRROR": debian_mirrors(RELEASE_SUITE, None)[0],
            "GPURIG_CONDA_MIRROR": conda_channel("conda-forge"),
            "PIP_INDEX_URL": pypi_index(),
        }
        flags = [f"--build-arg={name}={value}" for name, value in arguments.items() if value]
        command = ["docker", "build", "--force-rm", "--network=host", "--tag", tag, *flags, "."]
        return subprocess.run(command, cwd=CHECKOUT, capture_output=True, text=True)

    before = set(engine.client.api.images(quiet=True, filters={"dangling": True}))
    yield build
    base_layers = engine.client.api.inspect_image(base)["RootFS"]["Layers"]
    for stage in set(engine.client.api.images(quiet=True, filters={"dangling": True})) - before:
        if (
            engine.client.api.inspect_image(stage)["RootFS"]["Layers"][: len(base_layers)]
            == base_layers
        ):
            engine.client.images.remove(stage)


def contents(engine, tag, folder):
    with engine.container(tag, ["true"]) as container, (folder / "root.tar").open("wb") as output:
        output.writelines(container.export())
    with open_tar(folder / "root.tar") as archive:
        files = {entry.path: (entry, entry.sha256()) for entry in read_tar(archive)}
    settings = engine.client.api.inspect_image(tag)["Config"]
    return files, sorted(settings["Env"]), settings["Cmd"]


def test_same_files_and_environment(docker_build, building, engine, new_tag, tmp_path):
    done = docker_build(tag := new_tag())
    assert done.returncode == 0, done.stdout + done.stderr
    files, *settings = contents(engine, tag, tmp_path)
    with building("cuda10.2", "--locked", "--no-verify") as built:
        expected_files, *expected_settings = contents(engine, built.tag, tmp_path)
    assert settings == expected_settings
    differing = [it for it in {*files, *expected_files} if files.get(it) != expected_files.get(it)]
    assert (differing, len(files) > 20_000) == ([], True)
    gpurig("verify", "--image", tag).succeeded()


def test_another_spec_stops_with_the_right_command(docker_build, new_tag):
    done = docker_build(new_tag(), SPEC="cuda10.0")
    said = done.stdout + done.stderr
    assert done.returncode != 0
    assert "--build-arg CUDA_VERSION=10.0.130 --build-arg LOWEST_CUDA=10.0 ." in said
    assert "Downloading" not in said
