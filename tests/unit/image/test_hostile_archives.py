"""Packages and images whose paths or links point outside them."""

import hashlib
import io
import os
import tarfile
from contextlib import suppress
from pathlib import Path

import pytest

from gpurig.findings import BadInput, GpurigError
from gpurig.image.archive import checked_archive, write_archive
from gpurig.image.oci import Layer, digest_of, make_image
from gpurig.image.unpack import unpack
from gpurig.layers.conda import extract_package, install_packages
from gpurig.layers.debian import os_entries
from gpurig.layers.environment import IMAGE_LAYOUT
from gpurig.layers.wheels import WheelFile, wheel_entries
from gpurig.lock.model import CondaPackage, Deb
from gpurig.progress import Progress
from gpurig.store.cache import scratch
from gpurig.store.store import Store
from tests.support.debian_repo import deb_bytes
from tests.support.python_repos import add_conda_package, add_wheel, tar_bytes

UP = "../" * 30
WAYS_OUT = pytest.mark.parametrize(
    "way",
    [
        lambda outside: {f"{UP}{outside}/kept": "theirs"},
        lambda outside: {f"{outside}/kept": "theirs"},
        lambda outside: {"door": ("link", str(outside)), "door/kept": "theirs"},
        lambda outside: {"door": ("link", f"{UP}{outside}"), "door/new": "theirs"},
    ],
    ids=["dots", "absolute", "link", "relative-link"],
)


@pytest.fixture
def outside(tmp_path):
    folder = tmp_path / "outside"
    folder.mkdir()
    (folder / "kept").write_text("mine")
    yield folder
    assert {path.name: path.read_text() for path in folder.iterdir()} == {"kept": "mine"}


@pytest.fixture
def work(empty_cache):
    with scratch() as folder:
        yield folder
    assert os.listdir(empty_cache / "tmp") == []


def stored(kind, file, content, **more):
    sha256, store = hashlib.sha256(content).hexdigest(), Store(Progress())
    pin = kind(name="bad", version="1.0", file=file, size=len(content), sha256=sha256, **more)
    store.path(pin).write_bytes(content)
    return pin, store


@pytest.mark.parametrize("start", [UP, ""], ids=["dots", "absolute"])
def test_wheel_is_refused(tmp_path, outside, work, start):
    path = add_wheel(tmp_path, "bad", "1.0", files={f"{start}{outside}/kept": "theirs"})
    with pytest.raises(GpurigError, match=f"{path.name} is not a valid wheel"):
        list(
            wheel_entries(
                [WheelFile(path.name, path)], "3.10.1", Path("unused"), work, IMAGE_LAYOUT
            )
        )


@WAYS_OUT
@pytest.mark.parametrize("installed", [False, True], ids=["extracted", "installed"])
def test_conda_package_writes_nothing_outside(tmp_path, outside, work, way, installed):
    add_conda_package(tmp_path, "bad", "1.0", way(outside))
    [path] = tmp_path.glob("linux-64/*.bz2")
    pin, store = stored(CondaPackage, path.name, path.read_bytes(), channel="c", subdir="linux-64")
    with suppress(GpurigError, OSError):  # The command line reports both.
        if installed:
            install_packages([pin], "/opt/gpurig", store, work)
        else:
            extract_package(pin, store, work)
    assert (outside / "kept").read_text() == "mine"


def test_deb_is_refused(outside, work):
    content = deb_bytes("bad", "1.0", files={f"{UP}{outside}/kept": "theirs"})
    pin, store = stored(Deb, "bad.deb", content, suite="bookworm")
    with pytest.raises(GpurigError, match="outside"), os_entries([pin], store, None, work):
        pass


def unpack_as_archive(content, folder):
    layer = Layer("os", digest_of(content), len(content), lambda: io.BytesIO(content))
    write_archive(make_image([layer], {}), "a:b", folder / "a.tar")
    with checked_archive(folder / "a.tar") as image, image.layers[0].entries() as entries:
        unpack(entries, folder / "root", keep_owners=False)


@WAYS_OUT
def test_image_is_refused_or_stays_inside(outside, work, way):
    files = way(outside)
    if any(name.startswith(UP) for name in files):
        with pytest.raises(BadInput, match="points outside"):
            unpack_as_archive(tar_bytes(files), work)
    else:
        unpack_as_archive(tar_bytes(files), work)
        [written] = (work / "root" / outside.relative_to("/")).iterdir()
        assert written.read_text() == "theirs"


def test_image_with_a_hard_link_to_outside_is_refused(outside, work):
    link, content = tarfile.TarInfo("copy"), io.BytesIO()
    link.type, link.linkname = tarfile.LNKTYPE, str(outside / "kept")
    with tarfile.open(fileobj=content, mode="w") as archive:
        archive.addfile(link)
    with pytest.raises(BadInput, match="hard link to nothing"):
        unpack_as_archive(content.getvalue(), work)
