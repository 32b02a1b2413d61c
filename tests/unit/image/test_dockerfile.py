import re
import shlex

import pytest

from gpurig.findings import BadInput
from gpurig.image.dockerfile import env_block, require_agreement
from gpurig.layers.environment import environment
from gpurig.lock.file import read_lock
from gpurig.spec.locate import lock_path, shipped_specs
from tests.support.running import CHECKOUT, default_lock

DOCKERFILE = CHECKOUT / "Dockerfile"
DEFAULTS = dict(re.findall(r"^ARG (\w+)=(.*)", DOCKERFILE.read_text(), re.MULTILINE))


def remedy(path, name, arguments):
    wanted = environment(read_lock(lock_path(shipped_specs()[name])))
    try:
        return require_agreement(path, name, wanted, arguments)
    except BadInput as error:
        return error.findings[0].remedy


def test_defaults_give_the_default_image():
    assert remedy(DOCKERFILE, DEFAULTS["SPEC"], DEFAULTS) is None
    assert env_block(DOCKERFILE.read_text()).keys() == environment(default_lock()).keys()


@pytest.mark.parametrize("name", sorted({*shipped_specs()} - {"cuda10.2", "cuda10.2-devel"}))
def test_printed_command_is_right(name):
    words = shlex.split(remedy(DOCKERFILE, name, DEFAULTS).removeprefix("Run: "))
    arguments = dict(word.split("=") for word in words if "=" in word)
    assert (words[:2], arguments["SPEC"]) == (["docker", "build"], name)
    assert remedy(DOCKERFILE, name, DEFAULTS | arguments) is None


def test_edited_block_is_named(tmp_path):
    edited = DOCKERFILE.read_text().replace("compute,utility", "all").replace("\n", "\r\n")
    (tmp_path / "Dockerfile").write_text(edited)
    text = remedy(tmp_path / "Dockerfile", "cuda10.2", DEFAULTS)
    assert text.endswith("NVIDIA_DRIVER_CAPABILITIES=compute,utility")
