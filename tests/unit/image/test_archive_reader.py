"""The one reader of image archives, as the builder and the audit use it."""

import gzip
import json

import pytest
import zstandard

from gpurig.audit.reading.images import read_archive, read_built
from gpurig.findings import BadInput
from gpurig.image.archive import open_archive, write_archive
from gpurig.image.base_image import stored_layer
from gpurig.image.entries import file
from gpurig.image.oci import make_image, memory_layer
from tests.support.gpu_binaries import tar

LAYER = memory_layer("os", [file("etc/ld.so.conf", "/opt/lib")])
CONTENT = LAYER.open().read()
IMAGE = make_image([LAYER], {"Env": ["A=b"]})
MANIFEST = {"Config": "config", "Layers": ["1/layer.tar"]}
FILES = {"manifest.json": json.dumps([MANIFEST]), "config": IMAGE.config, "1/layer.tar": CONTENT}


def read_in_place(path):
    with open_archive(path) as image:
        return image


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"1/layer.tar": gzip.compress(CONTENT)},
        {"1/layer.tar": zstandard.compress(CONTENT)},
        {"1/layer.tar": "-> ../shared", "shared": CONTENT},
        {"shared": CONTENT, "1/layer.tar": "=> shared"},
    ],
    ids=["plain", "gzip", "zstd", "symlink", "hard-link"],
)
def test_builder_and_audit_find_the_same_layer(tmp_path, changes):
    (path := tmp_path / "a.tar").write_bytes(tar(FILES | changes))
    with open_archive(path) as image:
        assert (image, image.layers[0].is_intact()) == (IMAGE, True)
    assert read_archive(path).tree.text("/etc/ld.so.conf") == "/opt/lib"


@pytest.mark.parametrize("read", [read_in_place, read_archive])
@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"manifest.json": json.dumps([MANIFEST] * 2)}, "it holds 2 images"),
        ({"config": "words"}, "config is not JSON"),
        ({"1/layer.tar": "-> layer.tar"}, "1/layer.tar"),
        ({"1/layer.tar": "{}"}, "it is not a tar"),
        (dict.fromkeys(map(str, range(2000)), ""), "it holds over 2000 files"),
    ],
    ids=["two-images", "no-json", "link-loop", "no-tar", "too-many-files"],
)
def test_bad_archive_is_refused(tmp_path, read, changes, reason):
    (path := tmp_path / "a.tar").write_bytes(tar(FILES | changes))
    with pytest.raises(BadInput, match=reason):
        read(path)


def test_stored_layer_has_independent_readers_that_stop_at_its_end(tmp_path):
    write_archive(IMAGE, "a:b", tmp_path / "a.tar")
    layer = stored_layer(tmp_path / "a.tar", "os", LAYER.digest.removeprefix("sha256:"))
    with layer.open() as first, layer.open() as second:
        assert (first.read(5), second.read(), first.read()) == (CONTENT[:5], CONTENT, CONTENT[5:])
    assert layer == LAYER


def test_audit_reads_a_built_image_with_a_stored_layer(tmp_path, empty_cache):
    write_archive(IMAGE, "a:b", tmp_path / "a.tar")
    layer = stored_layer(tmp_path / "a.tar", "os", LAYER.digest.removeprefix("sha256:"))
    assert read_built(make_image([layer], {})).tree.text("/etc/ld.so.conf") == "/opt/lib"


def test_compressed_archive_is_smaller_and_holds_the_same_image(tmp_path):
    image = make_image([memory_layer("a", [file("a", "a" * 10**6)]), LAYER, LAYER], {})
    write_archive(image, "a:b", tmp_path / "a.tar", compressed=True)
    with open_archive(tmp_path / "a.tar") as read:
        assert (read, all(it.is_intact() for it in read.layers)) == (image, True)
    assert (tmp_path / "a.tar").stat().st_size < 50_000


def test_history_may_be_shorter_than_the_layers(tmp_path):
    config = json.loads(make_image([LAYER, LAYER], {}).config)
    manifest = json.dumps([MANIFEST | {"Layers": MANIFEST["Layers"] * 2}])
    short = json.dumps(config | {"history": config["history"][:1]})
    (tmp_path / "a.tar").write_bytes(tar(FILES | {"config": short, "manifest.json": manifest}))
    assert len(read_in_place(tmp_path / "a.tar").layers) == 2
