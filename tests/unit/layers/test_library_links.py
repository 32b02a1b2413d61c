"""One copy of each big CUDA library, where a wheel brings it too."""

import zipfile

import pytest

from gpurig import shipped
from gpurig.image.entries import file
from gpurig.image.oci import memory_layer
from gpurig.layers.environment import Layout
from gpurig.layers.library_links import linked_to_wheels
from gpurig.layers.placeholders import library_placeholders, placeholder_library
from gpurig.layers.plan import plan_layers
from gpurig.lock.file import read_lock
from gpurig.lock.model import LINKED_LIBRARIES, Wheel
from gpurig.progress import Progress
from gpurig.store.store import Store
from tests.support.python_repos import add_wheel

FOLDER = "usr/local/cuda/lib64"
LIBRARIES = ["libcublas.so.11.11.3.6", "libcublas_static.a", "libcurand.so.10.3"]


def linked(*wheels):
    store, pins = Store(Progress()), []
    for number, (name, version, soname) in enumerate(wheels):
        pins.append(Wheel(name=name, version=version, file="a", size=1, sha256=str(number) * 64))
        with zipfile.ZipFile(store.path(pins[-1]), "w") as archive:
            archive.writestr(f"nvidia/lib/{soname}", "")
    toolkit = [file(f"{FOLDER}/{it}", "code") for it in LIBRARIES]
    return [it for it in linked_to_wheels(toolkit, pins, "/site", store) if it.kind == "symlink"]


@pytest.mark.parametrize(
    ("wheels", "is_linked"),
    [
        ([("nvidia-cublas-cu11", "11.11.3.6", "libcublas.so.11")], True),
        ([("nvidia-cublas-cu12", "12.1", "libcublas.so.12")], False),
        ([("nvidia-cublas-cu11", "11.10", "libcublas.so.11")], False),
        ([("nvidia-cublas-cu11", "11.10", "libcublas.so.11"), ("nvidia-cusolver", "1", "a")], True),
    ],
    ids=["same", "other-soname", "older", "older-with-its-solver"],
)
def test_the_toolkits_copy_becomes_a_link(wheels, is_linked):
    link = (f"{FOLDER}/{LIBRARIES[0]}", "/site/nvidia/lib/libcublas.so.11")
    assert [(it.path, it.target) for it in linked(*wheels)] == [link] * is_linked


def test_the_loaders_cache_still_lists_it():
    layer = memory_layer("cuda", linked(("nvidia-cublas", "11.12", "libcublas.so.11")))
    [placeholder] = library_placeholders(layer)
    assert placeholder.open().read() == placeholder_library("libcublas.so.11")


def test_only_a_lock_with_the_feature_links_and_a_prefix_moves_the_links():
    lock = read_lock(shipped.IMAGES / "cuda11.lock")
    [plan] = plan_layers(lock, Layout("/srv/a"))[:1]
    assert (len(plan.links_to), plan.site_packages) == (5, "/srv/a/lib/python3.10/site-packages")
    assert plan_layers(lock.model_copy(update={"features": ()}))[0].links_to == ()


def test_a_new_lock_gets_the_feature(lock, index):
    add_wheel(index, "nvidia-cublas-cu11", "11.10")
    assert LINKED_LIBRARIES not in lock().lock.features
    assert LINKED_LIBRARIES in lock(lines="nvidia-cublas-cu11").lock.features
