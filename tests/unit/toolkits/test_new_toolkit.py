"""A made-up source of the toolkit, added to a copy of gpurig as one module and one entry."""

from tests.support.extended import copy_of_gpurig, register
from tests.support.running import gpurig

MODULE = """
from pathlib import Path
from gpurig.toolkits import nvidia
from gpurig.toolkits.base import InstallerFile, PublishedInstaller

NAME, CUDA, HAS_NVCC = "tarball", ("10.2", "10.2"), True
PUBLISHED = [PublishedInstaller("10.2.89", "http://127.0.0.1:1", "cuda.tar", "a" * 64)]
SOURCE = InstallerFile(lambda: PUBLISHED, Path(__file__).with_suffix(".sh"), nvidia.MOVES)
"""
PLAN = """
import json
from pathlib import Path
from gpurig.layers.plan import plan_layers
from gpurig.lock.file import lock_bytes, parse_lock, read_lock
from gpurig.lock.installer import installer_address, pin_installer
from gpurig.spec.load import load_spec
from gpurig.spec.locate import lock_path, locate_spec

pin = pin_installer(load_spec(Path("gpurig.yaml")), None, None)
lock = read_lock(lock_path(locate_spec("cuda10.2"))).model_copy(update={"installer": pin})
lock = parse_lock(lock_bytes(lock), "gpurig.lock")
lowest = plan_layers(lock)[0]
print(json.dumps([lock.cuda, lowest.kind, lowest.installer.name, installer_address(pin)]))
"""


def test_it_is_checked_pinned_and_planned(tmp_path):
    program, variables = copy_of_gpurig(tmp_path / "copy")
    toolkits = tmp_path / "copy/gpurig/toolkits"
    (toolkits / "tarball.py").write_text(MODULE)
    register(toolkits / "__init__.py", "from gpurig.toolkits import tarball", "tarball")
    spec, options = tmp_path / "gpurig.yaml", {"env": variables, "cwd": tmp_path}

    spec.write_text("cuda: 10.1\npython: 3.10\ntoolkit: tarball\n")
    [error] = gpurig("check", "--json", program=program, **options).errors
    assert "`toolkit: tarball` has no CUDA 10.1: it has 10.2" in error["problem"]

    spec.write_text("cuda: 10.2\npython: 3.10\ntoolkit: tarball\n")
    planned = gpurig(program=[*program[:-1], PLAN], **options).succeeded()
    assert planned.json == ["10.2.89", "installer", "tarball", "http://127.0.0.1:1/cuda.tar"]
