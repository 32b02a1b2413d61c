import os
import uuid
from contextlib import suppress
from pathlib import Path

import pytest
from docker.errors import ImageNotFound
from hypothesis import settings

from gpurig.image.engine import Engine, EngineUnavailable
from tests.support import tools
from tests.support.driver_double import build_double
from tests.support.running import NO_ENGINE
from tests.support.server import serve

settings.register_profile("seeded", derandomize=True, max_examples=60, deadline=None, database=None)
# For a long search with new inputs: pytest tests/unit/test_fuzzing.py --hypothesis-profile=long
settings.register_profile("long", max_examples=20_000, deadline=None, database=None)
settings.load_profile("seeded")

os.environ |= {
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_ACCESS_KEY_ID": "testing",
    "AWS_SECRET_ACCESS_KEY": "testing",
    "no_proxy": ",".join(filter(None, ["127.0.0.1", os.environ.get("no_proxy")])),
}


# Tests that share one of these costly fixtures run in one process, so that it is made once. The
# other tests go to whichever process is free.
_SHARED_FIXTURES = ("default_build", "tiny_mirrors", "registry", "aws_session")


def pytest_addoption(parser):
    parser.addoption("--require-gpu", action="store_true", help="fail the gpu tests that skip")
    parser.addoption("--quick", action="store_true", help="use no network and no engine")


def pytest_configure(config):
    if config.getoption("quick"):
        os.environ |= NO_ENGINE
        tools.may_download = False


def _is_quick(item):
    needs_a_service = {"engine", "aws_session"} & set(item.fixturenames)
    return not needs_a_service and not item.get_closest_marker("heavy")


@pytest.hookimpl(tryfirst=True)  # Before xdist reads the groups.
def pytest_collection_modifyitems(config, items):
    if config.getoption("quick"):
        items[:] = list(filter(_is_quick, items))
    for item in items:
        shared = [name for name in _SHARED_FIXTURES if name in item.fixturenames]
        # A slow area of tiny builds is worth making the mirrors twice.
        if shared == ["tiny_mirrors"] and item.nodeid.startswith("tests/slow/"):
            continue
        if shared and not item.get_closest_marker("xdist_group"):
            item.add_marker(pytest.mark.xdist_group(shared[0]))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.get_closest_marker("gpu") and item.config.getoption("require_gpu"):
        report.outcome, report.longrepr = "failed", f"--require-gpu: {report.longrepr[-1]}"
    return report


@pytest.fixture(scope="session", autouse=True)
def _no_device_is_left():
    """Run as root, NVIDIA's real library makes its device even where there is no driver."""
    device = Path("/dev/nvidiactl")
    was_there = device.exists()
    yield
    if not was_there and not Path("/proc/driver/nvidia").exists():
        device.unlink(missing_ok=True)


@pytest.fixture(scope="session")
def double(tmp_path_factory):
    """A folder with the test double of libcuda and NVML."""
    return build_double(tmp_path_factory.mktemp("double"))


@pytest.fixture
def server(tmp_path):
    (tmp_path / "served").mkdir()
    with serve(tmp_path / "served") as running:
        yield running


@pytest.fixture(scope="session")
def engine():
    try:
        return Engine()
    except EngineUnavailable as error:
        if os.environ.get("CI") or os.path.exists("/var/run/docker.sock"):
            raise
        pytest.skip(str(error))


@pytest.fixture(scope="session")
def new_tag(engine):
    """Makes tags that are removed when the tests end."""
    tags = []

    def make():
        tags.append(f"gpurig-test:{uuid.uuid4().hex}")
        return tags[-1]

    yield make
    for tag in reversed(tags):
        with suppress(ImageNotFound):
            engine.client.images.remove(tag)
