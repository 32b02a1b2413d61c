"""The specs that use NVIDIA's installers. All is real except the installer and its nvcc."""

from functools import partial

import pytest

from gpurig.image.entries import read_staged
from gpurig.layers.conda import extract_package
from gpurig.lock.addresses import addresses
from gpurig.lock.file import read_lock
from gpurig.progress import Progress
from gpurig.spec.locate import lock_path, shipped_specs
from gpurig.store.store import Store
from gpurig.target.container import container_target
from tests.support.nvidia_installers import publish
from tests.support.shipped_images import assert_recorded

HOST_PROGRAM = r"""
#include <Python.h>
#include <iostream>
extern "C" int cublasGetProperty(int, int *);
extern "C" size_t cudnnGetVersion();
int main() {
    int blas;
    cublasGetProperty(0, &blas);
    std::cout << __GNUC__ << " " << blas << " " << cudnnGetVersion();
}
"""


def real_libraries(name, work):
    """conda's copies of that release's libraries, by file name."""
    lock, store = read_lock(lock_path(shipped_specs()[name])), Store(Progress())
    toolkit = lock.conda.package("cudatoolkit")
    store.ensure([toolkit], partial(addresses, lock))
    folder = extract_package(toolkit, store, work) / "lib"
    return lock.cuda, {
        entry.path: ("link", entry.target) if entry.target else (folder / entry.path).read_bytes()
        for entry in read_staged(folder)
        if ".so" in entry.path and not entry.path.startswith(("libnpp", "libnvgraph"))
    }


@pytest.mark.xdist_group("cuda10")
@pytest.mark.parametrize(("name", "kind"), [("cuda10.2", "runfile"), ("cuda10.1", "deb")])
def test_devel_spec_with_a_stand_in_installer(building, engine, server, tmp_path, name, kind):
    _, sha256 = publish(server.folder, kind, *real_libraries(name, tmp_path))
    pinned = f"installer_sha256: {sha256}" if kind == "runfile" else ""
    (tmp_path / "gpurig.yaml").write_text(f"extends: {name}-devel\n{pinned}")
    with building(tmp_path, env={"GPURIG_NVIDIA_MIRROR": server.url}) as built:
        assert len(built.ran.errors) == 1, built.ran.errors
        [failure] = built.ran.errors
        assert "This stand-in cannot compile" in failure["problem"]
        flags = "$(python3-config --includes) -L$CUDA_HOME/lib64 -lcublas -lcudnn"
        script = f'printf %s "$1" | g++ -xc++ - {flags} && ./a.out'
        with container_target(engine, built.tag) as target:
            done = target.run(["sh", "-c", script, "sh", HOST_PROGRAM])
    assert done.stdout == "8 10 7605", done.stderr
    # The layers cuda and settings, and so the ID, depend on the stand-in's bytes. The other layers
    # are those that the shipped lock gives with the real installer, except CUDA 10.1's compiler,
    # for which a relock takes an older sysroot.
    assert_recorded(f"{name}-devel", built.ran.json)
