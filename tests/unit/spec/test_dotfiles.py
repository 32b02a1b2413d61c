import pytest

from gpurig import shipped
from gpurig.findings import BadInput
from gpurig.spec import dotfiles
from gpurig.spec.dotfiles import read_dotfiles
from gpurig.spec.load import load_spec


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder


def test_folder_becomes_a_home(tmp_path):
    files = {"vimrc": b"\xef\xbb\xbfset nu\r\n", ".tmux.conf": b"x", "vim/tool": b"#!/bin/sh\n"}
    write(tmp_path, files | {"README.md": b"", ".git/HEAD": b"", "vimrc~": b""})
    (tmp_path / "inputrc").symlink_to(".tmux.conf")
    assert [(it.path, it.content, it.executable) for it in read_dotfiles(tmp_path)] == [
        (".inputrc", b"x", False),
        (".tmux.conf", b"x", False),
        (".vim/tool", b"#!/bin/sh\n", True),
        (".vimrc", b"set nu\n", False),
    ]


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({".ssh/id_rsa": b""}, "credentials"),
        ({"vimrc": b"", ".vimrc": b""}, "would both be ~/.vimrc"),
        ({"big": bytes(101)}, "holds over"),
    ],
)
def test_refusals(tmp_path, monkeypatch, files, cause):
    monkeypatch.setattr(dotfiles, "MOST_BYTES", 100)
    with pytest.raises(BadInput, match=cause):
        read_dotfiles(write(tmp_path, files))


@pytest.mark.parametrize(("target", "cause"), [(".", "holds it"), ("gone", "broken link")])
def test_bad_links(tmp_path, target, cause):
    (tmp_path / "link").symlink_to(target)
    with pytest.raises(BadInput, match=cause):
        read_dotfiles(tmp_path)


def test_missing_folder_is_reported_at_its_line(tmp_path):
    write(tmp_path, {"a.yaml": b"cuda: 10.2\npython: 3.10\ndotfiles: ./mine/\n"})
    with pytest.raises(BadInput, match=r"a.yaml:3: dotfiles: 'mine' is not a folder"):
        load_spec(tmp_path / "a.yaml")


def test_vimrc_keeps_its_order():
    lines = (shipped.DOTFILES / "vimrc").read_text().splitlines()
    code = [line.strip() for line in lines if line and not line.startswith('"')]
    assert (code[0], code[2], code[-2]) == (
        "set nocompatible",
        "source ~/.vimrc.before",
        "source ~/.vimrc.after",
    )
