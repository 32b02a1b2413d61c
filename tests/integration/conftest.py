import shutil
from functools import partial
from types import SimpleNamespace

import pytest

from gpurig.layers.assemble import assemble_image
from gpurig.layers.build import build_layers
from gpurig.layers.plan import os_plan
from gpurig.lock.addresses import addresses
from gpurig.progress import Progress
from gpurig.sandbox.machine import Machine
from gpurig.spec.project import open_project
from gpurig.store.cache import cache_folder
from gpurig.store.store import Store
from tests.support.debian_repo import DebianRepo, signing_key
from tests.support.provisioning import Provisioner
from tests.support.python_repos import add_tiny_stack
from tests.support.reproducing import folder_for_anyone
from tests.support.running import CHECKOUT, INVOKE, default_lock, gpurig
from tests.support.server import serve


@pytest.fixture(scope="session")
def default_build(engine, new_tag, tmp_path_factory):
    """The real default image, built and verified once, with the user's own cache."""
    junit = tmp_path_factory.mktemp("default") / "junit.xml"
    flags = ["--spec", "cuda10.2", "--locked", "--tag", new_tag(), "--junit", junit, "--json"]
    ran = gpurig("build-image", *flags, program=INVOKE, cwd=CHECKOUT).succeeded()
    return SimpleNamespace(ran=ran, result=ran.json, tag=ran.json["image"], junit=junit)


@pytest.fixture(scope="session")
def default_image(default_build):
    """Its layers, straight from the cache."""
    offline = Store(Progress(), offline=True)
    return assemble_image(default_lock(), open_project("cuda10.2").dotfiles, offline, None)


@pytest.fixture(scope="session")
def tiny_mirrors():
    """Debian's base with tiny packages beside it, a tiny channel and a tiny index, on loopback."""
    lock, store = default_lock(), Store(Progress())
    store.ensure(lock.debian.base, partial(addresses, lock))
    with folder_for_anyone() as folder, signing_key() as gpg, serve(folder) as server:
        folder.chmod(0o755)
        add_tiny_stack(folder / "conda-forge", folder / "simple")
        debian = DebianRepo(folder / "debian", gpg)
        for deb in lock.debian.base:
            debian.add_real(deb, store.path(deb))
        debian.add("libsmall", "1.0")
        debian.add("other", "1.0")
        for name in ("gcc", "libxml2", "perl"):  # For NVIDIA's runfile.
            debian.add(name, "99", files={f"usr/share/{name}-stand-in": ""})
        # It makes an account, which records the day, and deletes a file of the base.
        postinst = "useradd --system small; rm /etc/issue.net"
        debian.add("small", "1.0", depends="libsmall", postinst=postinst)
        debian.publish()
        (folder / "key.gpg").write_bytes(gpg("--export"))
        settings = {
            "GPURIG_DEBIAN_MIRROR": f"{server.url}/debian",
            "GPURIG_DEBIAN_SECURITY_MIRROR": f"{server.url}/security",
            "GPURIG_DEBIAN_KEYRING": str(folder / "key.gpg"),
            "GPURIG_CONDA_MIRROR": server.url,
            "GPURIG_NVIDIA_MIRROR": f"{server.url}/nvidia",
            "GPURIG_PYPI_MIRROR": f"{server.url}/simple",
        }
        yield SimpleNamespace(server=server, folder=folder, debian=debian, gpg=gpg, env=settings)


@pytest.fixture(scope="session")
def tiny_env(tiny_mirrors, tmp_path_factory):
    """Those mirrors, and a cache that starts with only the OS layer."""
    plan, machine = os_plan(default_lock()), Machine(None, Progress())
    [base] = build_layers([plan], default_lock(), Store(Progress()), lambda: machine.sandbox)
    cache = tmp_path_factory.mktemp("cache")
    (cache / "layers").mkdir()
    for name in (f"{plan.key}.json", f"{base.digest.removeprefix('sha256:')}.tar"):
        shutil.copy2(cache_folder("layers") / name, cache / "layers")
    return tiny_mirrors.env | {"GPURIG_CACHE": str(cache)}


@pytest.fixture(scope="session")
def locked_tiny_project(tiny_env, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tiny")
    (folder / "dots").mkdir()
    (folder / "dots/inputrc").write_text("set bell-style none\n")
    spec = "gpus: k80\ncuda: 10.2\npython: 3.10\napt: small\npip: tree\ndotfiles: dots\n"
    (folder / "gpurig.yaml").write_text(spec)
    gpurig("lock", cwd=folder, env=tiny_env).succeeded()
    return folder


@pytest.fixture
def tiny_project(locked_tiny_project, tmp_path):
    return shutil.copytree(locked_tiny_project, tmp_path / "project")


@pytest.fixture
def tiny(tiny_project, tiny_env):
    return Provisioner(tiny_project, tiny_env)
