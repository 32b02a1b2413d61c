"""Which locks get TVM's bridge, and how its wheel is connected to it."""

import hashlib
import json
import shutil
import subprocess
import sys

import pytest

from gpurig.findings import BadInput, Faulty
from gpurig.frameworks.bridges import needed_libraries
from gpurig.frameworks.tvm import BRIDGE
from gpurig.layers.bridge import require_complete
from gpurig.layers.plan import plan_layers
from gpurig.layers.wheels import WheelFile
from gpurig.lock.file import lock_bytes, parse_lock, read_lock
from tests.support.bridge_client import add_client_wheel, client_library, shared_library
from tests.support.python_repos import add_wheel
from tests.support.running import default_lock
from tests.support.shipped_images import RECORDS


def test_a_released_bridge_never_changes():
    """Saved locks name it, and must keep their images. Make a new bridge instead."""
    files = (it for it in BRIDGE.source.rglob("*") if it.is_file() and it.suffix != ".pyc")
    content = b"".join(it.name.encode() + it.read_bytes() for it in sorted(files))
    assert (BRIDGE.name, hashlib.sha256(content).hexdigest()[:16]) == (
        "tvm-bridge-1",
        "f27ee604ee96bfe1",
    )


@pytest.mark.parametrize(
    ("tvm", "cuda", "serves"),
    [
        ("0.27.0.post1", "10.0.130", True),
        ("0.25.0", "12.9", True),
        ("0.28.dev3+g12ab", "11.8.89", True),
        ("0.27.0", "9.2.148", False),
        ("0.27.0", "13.0", False),
        ("0.14.0", "10.2", False),
    ],
)
def test_releases_and_toolkits_that_it_serves(tvm, cuda, serves):
    assert BRIDGE.serves(tvm, cuda) == serves


def test_a_new_lock_has_it_and_a_released_one_does_not(lock, index, tmp_path):
    add_client_wheel(index, tmp_path)
    new, released = lock("tvm: 0.27").lock, read_lock(RECORDS / "cuda10.2-0.1.0.lock")
    assert (new.features, "tcc" in {it.name for _, it in new.pins()}) == ((BRIDGE.name,), True)
    assert [BRIDGE.name in [it.name for it in plan_layers(each)] for each in (new, released)] == [
        True,
        False,
    ]
    assert lock_bytes(released) == (RECORDS / "cuda10.2-0.1.0.lock").read_bytes()
    without = lock().lock
    assert (without.features, without.bridge_compiler) == ((), ())


@pytest.mark.parametrize(
    ("runtime", "features"), [(BRIDGE.runtime, (BRIDGE.name,)), ("libcudart.so.10.2", ())]
)
def test_the_users_wheel_gets_it_only_if_linked_against_cuda_13(lock, tmp_path, runtime, features):
    wheel = add_client_wheel(tmp_path / "mine", tmp_path, runtime=runtime)
    assert lock(f"tvm: {wheel.relative_to(tmp_path)}").lock.features == ("exact-files", *features)


def test_a_lock_that_lost_the_compiler_is_refused():
    data = json.loads(lock_bytes(default_lock()))
    del data["bridge_compiler"]
    with pytest.raises(BadInput, match="pins no compiler for tvm-bridge-1"):
        parse_lock(json.dumps(data).encode(), "a.lock")


def test_only_the_client_gets_the_bridge_and_it_gets_nothing_else(tmp_path):
    """The real runtime is loaded first and globally, as torch does, and there is no driver."""
    (tmp_path / "tvm").mkdir()
    other = client_library(tmp_path)
    client = shutil.copy(other, tmp_path / "tvm/client.so")
    shared_library(tmp_path / "tvm", BRIDGE.soname, "int cudaGetLastError() { return 1; }")
    BRIDGE.redirect(client)
    with client.open("rb") as file:
        assert set(needed_libraries(file)) - {"libc.so.6"} == {BRIDGE.soname}
    script = "import ctypes, sys\n"
    script += "print([ctypes.CDLL(it, ctypes.RTLD_GLOBAL).answer() for it in sys.argv[1:]])"
    for order, answers in (([other, client], "[13, 1]"), ([client, other], "[1, 13]")):
        assert (
            subprocess.check_output([sys.executable, "-c", script, *order], text=True).strip()
            == answers
        )


@pytest.mark.parametrize(
    ("linking", "said"),
    [
        ({"function": "cudaMallocAsync"}, "calls cudaMallocAsync, which tvm-bridge-1 lacks"),
        ({"function": "cuKernelGetName"}, "calls cuKernelGetName, which tvm-bridge-1 lacks"),
        ({"runtime": "libcudart.so.14"}, "is not linked against libcudart.so.13"),
    ],
)
def test_what_the_bridge_lacks_is_named(tmp_path, linking, said):
    bridge = shared_library(tmp_path, BRIDGE.soname, "int cudaGetLastError() {}").read_bytes()
    wheel = add_client_wheel(tmp_path, tmp_path, **linking)
    with pytest.raises(Faulty, match=said) as raised:
        require_complete(BRIDGE, bridge, WheelFile(wheel.name, wheel))
    assert raised.value.findings[0].code == "bridge-incomplete"


def test_0_25_is_held_to_the_ffi_that_it_imports_with(lock, index):
    add_wheel(index, "apache-tvm", "0.25.0", requires=["apache-tvm-ffi>=0.1.12"])
    for version in ("0.1.12", "0.1.16"):
        add_wheel(index, "apache-tvm-ffi", version)
    assert lock("tvm: 0.25").lock.wheel("apache-tvm-ffi").version == "0.1.12"
