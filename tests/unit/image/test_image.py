import io
import tarfile
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpurig.findings import BadInput
from gpurig.image.archive import open_archive, write_archive
from gpurig.image.compare import differences
from gpurig.image.entries import directory, file, open_tar, read_folder, read_tar, symlink
from gpurig.image.oci import full_tag, make_image, memory_layer
from gpurig.image.tars import EPOCH, tar_chunks
from gpurig.image.unpack import unpack
from gpurig.layers.debian import changed_entries
from tests.support.python_repos import tar_bytes

ENTRIES = [
    directory("root", 0o700),
    replace(file("usr/bin/b", "same", 0o4755), inode=1),
    replace(file("usr/bin/a", "same", 0o4755), inode=1),
    replace(file("usr/bin/ping", "x"), capability="\x01\udcff"),
    symlink("bin", "usr/bin"),
    file("usr/é" + "long" * 40, ""),
]


def tar_of(entries):
    return b"".join(tar_chunks(entries))


def entries_of(content):
    return list(read_tar(open_tar(io.BytesIO(content))))


@given(st.permutations(ENTRIES))
def test_tar_does_not_depend_on_order(entries):
    assert tar_of(entries) == tar_of(ENTRIES)


def test_tar_keeps_what_matters_and_nothing_else():
    content = tar_of(ENTRIES)
    assert tar_of(entries_of(content)) == content
    assert set(ENTRIES) <= set(entries_of(content))
    members = {member.name: member for member in open_tar(io.BytesIO(content))}
    assert {(it.mtime, it.uname) for it in members.values()} == {(EPOCH, "")}
    assert members["usr/bin/b"].linkname == "usr/bin/a"


def tree(folder):
    return {it.path: (it.kind, it.mode, it.open().read(), it.target) for it in read_folder(folder)}


FILES = st.dictionaries(
    st.sampled_from(["a", "b", "a/x", "a/y", "a/x/z", "b/x"]), st.sampled_from("12")
)


@given(before=FILES, after=FILES)
def test_changed_entries_turn_one_tree_into_the_other(tmp_path_factory, before, after):
    def entries(files):
        leaves = [path for path in files if not any(it.startswith(f"{path}/") for it in files)]
        return entries_of(tar_of(file(path, files[path]) for path in leaves))

    layered, direct = tmp_path_factory.mktemp("layered"), tmp_path_factory.mktemp("direct")
    changed = entries_of(tar_of(changed_entries(entries(before), entries(after))))
    for layer, folder in ((entries(before), layered), (changed, layered), (entries(after), direct)):
        unpack(layer, folder, keep_owners=False)
    assert tree(layered) == tree(direct)


@pytest.mark.parametrize("escape", ["{outside}", "../outside", "../../../../../../../..{outside}"])
def test_links_cannot_lead_out_of_the_root(tmp_path, escape):
    outside = tmp_path / "outside"
    outside.mkdir()
    (outside / "kept").write_text("mine")
    target = escape.format(outside=outside)
    unpack([symlink("door", target), symlink("over", f"{target}/kept")], tmp_path / "root", False)
    attempts = [file("door/new", "x"), file("door/.wh.kept", ""), file("over", "x")]
    unpack(attempts, tmp_path / "root", keep_owners=False)
    assert {path.name: path.read_text() for path in outside.iterdir()} == {"kept": "mine"}


def test_paths_cannot_lead_out_of_the_root(tmp_path):
    with pytest.raises(tarfile.ReadError, match="outside"):
        entries_of(tar_bytes({"../x": "x"}))
    with pytest.raises(tarfile.ReadError, match="outside"):
        unpack([file(".wh...", "")], tmp_path / "root", keep_owners=False)


def image_of(*entries):
    layers = [memory_layer("cuda", [file("same", "x")]), memory_layer("os", entries)]
    return make_image(layers, {"Env": ["A=b=c"]})


def test_differences_name_the_layer_and_the_file():
    first = image_of(file("etc/shadow", "1"), file("etc/a", ""), file("x", ""))
    second = image_of(file("etc/shadow", "2"), file("etc/a", "", 0o600))
    assert differences(first, second) == [
        "layer os: /etc/a differs in mode",
        "layer os: /etc/shadow differs in content",
        "layer os: /x is only in the first image",
    ]


def test_archive_reads_back(tmp_path):
    image = image_of(*ENTRIES)
    write_archive(image, "a:b", tmp_path / "a.tar")
    with open_archive(tmp_path / "a.tar") as read:
        assert (read, read.environment) == (image, {"A": "b=c"})
        assert read.layers[1].open().read() == tar_of(ENTRIES)


@pytest.mark.parametrize(
    "content",
    [
        b"words",
        tar_bytes({"x": ""}),
        tar_bytes({"manifest.json": "[]"}),
        tar_bytes({"x": ""}, "gz"),
    ],
    ids=["text", "other-tar", "no-image", "compressed"],
)
def test_bad_archive(tmp_path, content):
    (tmp_path / "a.tar").write_bytes(content)
    with pytest.raises(BadInput, match="cannot be read as"), open_archive(tmp_path / "a.tar"):
        pass


def test_tags():
    assert full_tag("localhost:5000/team/env") == "localhost:5000/team/env:latest"
    assert full_tag("env:V1.2") == "env:V1.2"
    for bad in ("Env", "a b", "a:", "-a", "a:b:c", "a\n"):
        with pytest.raises(BadInput):
            full_tag(bad)
