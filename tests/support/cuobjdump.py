"""NVIDIA's own listing of a file's GPU code, and the shipped packages to try it on."""

import re
import shutil
import subprocess
import zipfile
from contextlib import contextmanager
from functools import cache, partial

from gpurig.image.unpack import unpack
from gpurig.layers.conda import extract_package
from gpurig.layers.toolkit import unpacked_toolkit_entries
from gpurig.lock.addresses import addresses
from gpurig.lock.file import read_lock
from gpurig.lock.model import CondaPackage, Wheel
from gpurig.progress import Progress
from gpurig.spec.locate import lock_path, shipped_specs
from gpurig.store.cache import file_lock, scratch
from gpurig.store.store import Store
from gpurig.toolkits.debian import SOURCE
from tests.support.tools import TOOLS

_MAY_HOLD_GPU_CODE = re.compile(r"(lib)?(cu(?!rl)|nv|npp|nccl)|torch|triton|apache-tvm")
# cuobjdump 13 refuses code for Kepler, and 11.8 knows nothing after Hopper.
_PROGRAMS = {"old": ("cuda11", "nvidia-cuda-toolkit"), "new": ("cuda13", "cuda-cuobjdump")}


@cache
def shipped_lock(spec):
    return read_lock(lock_path(shipped_specs()[spec]))


def gpu_packages():
    """By file name: a spec that has it, and its pin. NVIDIA's installers cannot be had."""
    return {
        package.file.rpartition("/")[2]: (spec, package)
        for spec in shipped_specs()
        for kind, package in shipped_lock(spec).pins()
        if kind in ("conda", "wheel", "toolkit-deb") and _MAY_HOLD_GPU_CODE.match(package.name)
    }


@contextmanager
def unpacked(spec, package):
    """Leaves the store as it was, since these come to 10 GB."""
    store = Store(Progress())
    was_held = store.path(package).exists()
    store.ensure([package], partial(addresses, shipped_lock(spec)))
    try:
        with scratch() as work:
            folder = work / "files"
            if isinstance(package, Wheel):
                with zipfile.ZipFile(store.path(package)) as wheel:
                    wheel.extractall(folder)
            elif isinstance(package, CondaPackage):
                folder = extract_package(package, store, work)
            else:
                folder.mkdir()
                unpack(
                    unpacked_toolkit_entries(SOURCE, [package], package.version, store, work),
                    folder,
                )
            yield folder
    finally:
        if not was_held:
            store.path(package).unlink()


def cuobjdump(age):
    program, (spec, name) = TOOLS / f"cuobjdump-{age}", _PROGRAMS[age]
    TOOLS.mkdir(exist_ok=True)
    with file_lock(TOOLS / "cuobjdump.lock"):  # The tests run in two processes.
        if not program.exists():
            package = next(it for _, it in shipped_lock(spec).pins() if it.name == name)
            with unpacked(spec, package) as folder:
                shutil.copy(next(folder.rglob("cuobjdump")), program)
    return program


def listed_code(path, age):
    """The machine code and the PTX, as two sets of names."""
    done = subprocess.run([cuobjdump(age), "-lelf", "-lptx", path], capture_output=True, text=True)
    assert done.returncode == 0 or "does not contain device code" in done.stderr, done.stderr
    return tuple(
        set(re.findall(rf"\.(sm_\w+)\.{ending}$", done.stdout, re.M)) for ending in ("cubin", "ptx")
    )
