"""A wheel's big files go straight into the layer, and must come out as staged ones do."""

import base64
import csv
import hashlib
import io
import random
import sys
import zipfile
from pathlib import Path

import pytest

from gpurig.findings import Faulty
from gpurig.image.oci import memory_layer
from gpurig.layers.environment import IMAGE_LAYOUT
from gpurig.layers.wheels import WheelFile, wheel_entries

SITE = "opt/gpurig/lib/python3.10/site-packages"
NOISE = random.Random(1).randbytes(3000) * 1000


def listed_hash(content):
    digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest())
    return f"sha256={digest.rstrip(b'=').decode()}"


def wheel(folder, name, files):
    info, path = f"{name}-1.dist-info", folder / f"{name}-1-py3-none-any.whl"
    files = files | {f"{info}/WHEEL": b"Wheel-Version: 1.0\nRoot-Is-Purelib: true\n"}
    record = "".join(f"{it},{listed_hash(data)},{len(data)}\n" for it, data in files.items())
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for member, content in (files | {f"{info}/RECORD": record}).items():
            entry = zipfile.ZipInfo(member)
            entry.external_attr = (0o100755 if member.endswith(".so") else 0o100644) << 16
            archive.writestr(entry, content, zipfile.ZIP_DEFLATED)
    return WheelFile(path.name, path)


def layer(wheels, work):
    work.mkdir()
    entries = wheel_entries(wheels, "3.10.1", Path(sys.executable), work, IMAGE_LAYOUT)
    return memory_layer("wheels", entries)


@pytest.fixture(autouse=True)
def small_is_big(monkeypatch):
    monkeypatch.setattr("gpurig.layers.wheels.BIG_FILE_BYTES", 100)


def test_layer_is_the_same_as_if_all_were_staged(tmp_path, monkeypatch):
    first = {
        "a/é.so": NOISE,
        "a/code.py": b"x = 1\n" * 100,
        "a-1.data/scripts/run": b"#!python\n" + b"#" * 200,
        "a-1.data/data/share/weights": NOISE[7:],
        "shared/big-then-small": NOISE,
        "shared/small-then-big": b"small",
    }
    second = {"shared/big-then-small": b"small", "shared/small-then-big": NOISE[1:]}
    wheels = [wheel(tmp_path, "a", first), wheel(tmp_path, "b", second)]
    direct = layer(wheels, tmp_path / "direct")
    assert (tmp_path / "direct/root" / SITE / "a/é.so").stat().st_size == 0
    monkeypatch.setattr("gpurig.layers.wheels.BIG_FILE_BYTES", 10**9)
    assert direct.digest == layer(wheels, tmp_path / "staged").digest


def test_record_matches_what_is_installed_even_after_a_fix(tmp_path):
    module = b"\nimport os\nif os:\n"
    module += b"    _FASTER_DLPACK_EXTENSION = load_torch_c_dlpack_extension()\n"
    files = {"tvm/relax/base_py_module.py": module, "tvm/lib.so": NOISE}
    with layer([wheel(tmp_path, "a", files)], tmp_path / "work").entries() as entries:
        found = {it.path: it.open().read() for it in entries if it.kind == "file"}
    record = list(csv.reader(io.StringIO(found[f"{SITE}/a-1.dist-info/RECORD"].decode())))
    for name in files:
        content = found[f"{SITE}/{name}"]
        assert [name, listed_hash(content), str(len(content))] in record
    assert b"gpurig added" in found[f"{SITE}/tvm/relax/base_py_module.py"]


def test_library_that_cannot_be_fixed_is_named(tmp_path):
    with pytest.raises(Faulty, match="is not a valid wheel"):
        layer([wheel(tmp_path, "torch", {"torch/lib/libtorch_cpu.so": NOISE})], tmp_path / "work")


@pytest.mark.parametrize("name", ["a/lib.so", "a/code.py"], ids=["direct", "staged"])
@pytest.mark.parametrize("offset", [40, 2000], ids=["stream", "checksum"])
def test_damaged_member_is_named(tmp_path, name, offset):
    damaged = wheel(tmp_path, "a", {name: NOISE})
    content = damaged.path.read_bytes()
    damaged.path.write_bytes(content[:offset] + b"\xff" * 8 + content[offset + 8 :])
    with pytest.raises(Faulty, match=f"{damaged.name} is not a valid wheel"):
        layer([damaged], tmp_path / "work")
