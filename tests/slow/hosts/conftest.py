import pytest

from tests.support.hosts import bare_host
from tests.support.provisioning import Provisioner


@pytest.fixture
def host(engine, image, tmp_path):
    """A container of the `image` that the test's own module makes."""
    with bare_host(engine, tmp_path, image) as running:
        yield running


@pytest.fixture
def tiny(tiny_project, tiny_env):
    return Provisioner(tiny_project, tiny_env)
