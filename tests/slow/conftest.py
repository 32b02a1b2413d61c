from contextlib import contextmanager
from types import SimpleNamespace

import pytest

from gpurig.layers.assemble import assemble_image
from gpurig.lock.file import read_lock
from gpurig.progress import Progress
from gpurig.spec.project import open_project
from gpurig.store.store import Store
from tests.integration.conftest import (  # noqa: F401
    default_build,
    default_image,
    locked_tiny_project,
    tiny,
    tiny_env,
    tiny_mirrors,
    tiny_project,
)
from tests.support.provisioning import with_tiny_archive
from tests.support.running import gpurig
from tests.support.virtual_machines import LOOPBACK, virtual_machine

pytest.register_assert_rewrite("tests.support.real_spec")


@pytest.fixture(scope="session")
def building(engine, new_tag):
    """Builds and verifies a spec. The image is removed at once, since each is gigabytes."""

    @contextmanager
    def build(spec, *flags, env=None):
        tag = new_tag()
        ran = gpurig("build-image", "--spec", spec, "--tag", tag, "--json", *flags, env=env)
        assert "id" in ran.json, ran.stdout
        project, offline = open_project(str(spec)), Store(Progress(), offline=True)
        image = assemble_image(read_lock(project.lock_path), project.dotfiles, offline, None)
        try:
            yield SimpleNamespace(ran=ran, tag=tag, image=image)
        finally:
            engine.client.images.remove(tag)

    return build


@pytest.fixture(scope="module")
def machine(tiny_mirrors, tmp_path_factory):  # noqa: F811
    """One machine serves a module's tests, since a boot can take minutes."""
    with virtual_machine(tmp_path_factory.mktemp("machine")) as booted:
        booted.run(with_tiny_archive(tiny_mirrors).replace("127.0.0.1", LOOPBACK))
        yield booted
