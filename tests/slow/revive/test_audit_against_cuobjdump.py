"""The audit's lists against NVIDIA's, on every shipped package that may hold GPU code."""

import re

import pytest

from gpurig.audit.reading.paths import read_path
from gpurig.audit.report import audit
from gpurig.compat.cards import code_in_flags, has_code_for
from tests.support.cuobjdump import gpu_packages, listed_code, unpacked

PACKAGES = gpu_packages()
# cuobjdump 13.2 calls this library an invalid ELF file.
REFUSED = "libcufile.so.0"
# What torch._C._cuda_getArchFlags() returns. Releases before 1.5 have no such list.
ARCH_FLAGS = re.compile(rb"\0(sm_\d+(?: (?:sm|compute)_\d+[af]?){2,})\0")


@pytest.mark.parametrize("file", PACKAGES)
def test_package(file, tmp_path, monkeypatch):
    # The download is deleted afterwards, so it stays out of the cache that builds are using.
    monkeypatch.setenv("GPURIG_CACHE", str(tmp_path))
    spec, package = PACKAGES[file]
    with unpacked(spec, package) as folder:
        subject = read_path(folder)
        for path, binary in subject.tree.binaries():
            assert binary.damage is None, path
            if not path.endswith(REFUSED):
                ours = (set(binary.targets("sass")), set(binary.targets("ptx")))
                assert ours == listed_code(path, "new" if spec == "cuda13" else "old"), path
        if package.name == "torch" and package.version not in ("1.2.0", "1.4.0"):
            library = (folder / "torch/lib/libtorch_python.so").read_bytes()
            own_list = code_in_flags(ARCH_FLAGS.search(library)[1].decode())
            for name, verdict in audit(subject).verdicts["libtorch_cuda.so"].items():
                sm = int(name.removeprefix("sm_"))
                assert (verdict != "cannot-run") == has_code_for(sm, *own_list), name
