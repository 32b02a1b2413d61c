import os
from datetime import UTC, datetime

import pytest

from gpurig.findings import BadInput
from gpurig.lock import mirrors

PUBLISHED = datetime(2020, 7, 11, 10, tzinfo=UTC)


@pytest.fixture(autouse=True)
def bare_machine(tmp_path, monkeypatch):
    for name in os.environ:
        if name.endswith(("_MIRROR", "_INDEX", "_INDEX_URL", "_ALIAS", "RC", "_CONFIG_FILE")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    monkeypatch.setattr(mirrors, "APT_TEMPLATES", tmp_path / "Debian.info")


def pretend(monkeypatch, system, sources="", snapshot=""):
    release = {"ID": system, "VERSION_CODENAME": "trixie"}
    monkeypatch.setattr(mirrors.platform, "freedesktop_os_release", lambda: release)
    answers = {"apt-get": sources, "apt-config": snapshot}
    monkeypatch.setattr(mirrors, "_output", lambda program, *rest: answers[program])


def test_debian_uses_its_own_sources_then_the_snapshot(monkeypatch, tmp_path):
    (tmp_path / "list").write_text("# cloud\nhttps://cloud.test/debian\tpriority:1\n")
    sources = f"cdrom://x/\nhttp://near.test/debian/\nmirror+file:{tmp_path}/list/\n"
    pretend(monkeypatch, "debian", sources, "https://past.test/@SNAPSHOTID@/\n")
    assert mirrors.debian_mirrors("bookworm", PUBLISHED) == [
        "http://near.test/debian",
        "https://cloud.test/debian",
        "https://past.test/20200712T100000Z",
    ]


def test_ubuntu_ignores_its_own_sources(monkeypatch, tmp_path):
    pretend(monkeypatch, "ubuntu", sources="http://ubuntu.test/ubuntu/")
    (tmp_path / "Debian.info").write_text(
        "Suite: {series}-security\nRepositoryType: deb\nBaseURI: https://safe.test/\n\n"
        "Suite: stable\nRepositoryType: deb\nBaseURI: https://main.test/debian/\n"
    )
    assert mirrors.debian_mirrors("bookworm", PUBLISHED) == ["https://main.test/debian"]
    assert mirrors.debian_mirrors("bookworm-security", PUBLISHED) == ["https://safe.test"]


def test_machine_without_apt_needs_the_setting(monkeypatch):
    pretend(monkeypatch, "fedora")
    with pytest.raises(BadInput) as raised:
        mirrors.debian_mirrors("bookworm", PUBLISHED)
    assert "GPURIG_DEBIAN_MIRROR" in raised.value.findings[0].remedy
    monkeypatch.setenv("GPURIG_DEBIAN_MIRROR", "http://mine.test/debian/")
    assert mirrors.debian_mirrors("bookworm", PUBLISHED) == ["http://mine.test/debian"]


@pytest.mark.parametrize(
    "condarc",
    [
        "channel_alias: https://mine.test/c/",
        "custom_channels: {conda-forge: 'https://mine.test/c'}\nchannel_alias: https://no.test",
        "channels: [defaults, 'https://mine.test/c/conda-forge/']",
        "mirrored_channels: {conda-forge: ['https://mine.test/c/conda-forge']}",
    ],
)
def test_condarc_is_honoured(tmp_path, monkeypatch, condarc):
    (tmp_path / ".condarc").write_text(condarc)
    assert mirrors.conda_channel("conda-forge") == "https://mine.test/c/conda-forge"
    monkeypatch.setenv("GPURIG_CONDA_MIRROR", "https://set.test/conda-forge/")
    assert mirrors.conda_channel("conda-forge") == "https://set.test/conda-forge"


def test_pip_settings_are_honoured(tmp_path, monkeypatch):
    (tmp_path / "pip").mkdir()
    (tmp_path / "pip/pip.conf").write_text("[global]\nindex-url = https://a%40b:c@file.test/simple")
    assert mirrors.pypi_index() == "https://a%40b:c@file.test/simple"
    monkeypatch.setenv("PIP_INDEX_URL", "https://variable.test/simple")
    assert mirrors.pypi_index() == "https://variable.test/simple"
