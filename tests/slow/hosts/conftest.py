import pytest

from tests.support.hosts import bare_host


@pytest.fixture
def host(engine, image, tmp_path):
    """A container of the `image` that the test's own module makes."""
    with bare_host(engine, tmp_path, image) as running:
        yield running
