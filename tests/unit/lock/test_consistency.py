"""A lock that a merge or an edit has damaged, and the user's settings for the solvers."""

import gzip
import json
import lzma

import pytest

from gpurig import shipped
from gpurig.findings import BadInput
from gpurig.lock.consistency import contradiction
from gpurig.lock.debian import _fetch_index
from gpurig.lock.file import lock_bytes, parse_lock, read_lock
from gpurig.lock.update import require_current_lock
from gpurig.progress import Progress
from gpurig.spec.project import open_project
from gpurig.store.http import fetch
from gpurig.store.store import Store
from tests.support.debian_repo import DebianRepo
from tests.support.python_repos import add_wheel


def without(data, section, key, name):
    data[section][key] = [it for it in data[section][key] if it["name"] != name]


def as_released(data):
    del data["system_names"], data["pypi"]["required_by"]
    return data


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda it: without(it, "pypi", "wheels", "leaf"), "no pin for leaf, which tree needs"),
        (lambda it: without(as_released(it), "pypi", "wheels", "tree"), "no pin for tree"),
        (lambda it: without(as_released(it), "pypi", "wheels", "numpy"), "no pin for numpy"),
        (lambda it: it["pypi"]["wheels"][0].update(version="9.9"), "the version 9.9, but the file"),
    ],
    ids=["dependency", "request", "line", "version"],
)
def test_a_damaged_lock_is_refused_or_solved_again(lock, tmp_path, damage, cause):
    sound = lock("pip: tree", "numpy").lock
    damage(data := json.loads(lock_bytes(sound)))
    (tmp_path / "gpurig.lock").write_text(json.dumps(data))
    with pytest.raises(BadInput, match=cause):
        require_current_lock(open_project(str(tmp_path)), "--locked")
    mended = lock("pip: tree", "numpy").lock
    assert mended.pypi.wheels == sound.pypi.wheels


def test_damage_to_the_system_packages_is_seen(lock):
    data = json.loads(lock_bytes(lock().lock))
    without(data, "debian", "extra", "vim-common")
    assert "lost a Debian or conda package" in contradiction(
        parse_lock(json.dumps(data).encode(), "")
    )
    data["conda"]["packages"][0]["version"] = "9.9"
    assert "the version 9.9" in contradiction(parse_lock(json.dumps(data).encode(), ""))


def test_shipped_locks_agree_with_themselves():
    found = {it.name: contradiction(read_lock(it)) for it in shipped.IMAGES.glob("*.lock")}
    assert set(found.values()) == {None}, found


def test_conflict_markers_get_the_command():
    with pytest.raises(BadInput) as raised:
        parse_lock(b"{\n<<<<<<< HEAD\n=======\n>>>>>>> b\n}", "my env.lock")
    assert "git checkout --ours 'my env.lock' && gpurig lock" in raised.value.findings[0].remedy


@pytest.mark.parametrize("given", ["sha512:" + "a" * 128, "sha256:" + "a" * 63, "md5:00"])
def test_a_hash_that_cannot_be_checked_stops_the_solver(lock, given):
    with pytest.raises(BadInput) as raised:
        lock(lines=f"numpy\ntree==1.0 --hash={given}")
    assert [(it.code, it.line) for it in raised.value.findings] == [("hash-unusable", 2)]


@pytest.mark.parametrize(
    "variables",
    [
        {"UV_NO_CONFIG": "1"},
        {"UV_TORCH_BACKEND": "none such"},
        {"UV_CONFIG_FILE": "{}/uv/uv.toml"},
        {"XDG_CONFIG_HOME": "{}"},
        {"UV_EXCLUDE_NEWER": "2030-01-01", "UV_RESOLUTION": "lowest"},
    ],
    ids=lambda it: min(it),
)
def test_no_setting_of_uvs_overrules_the_spec(lock, index, tmp_path, monkeypatch, variables):
    for version, day in (("1", "2019-01-01"), ("2", "2020-01-01"), ("3", "2024-01-01")):
        add_wheel(index, "dated", version, day=day)
    (tmp_path / "uv").mkdir()
    (tmp_path / "uv/uv.toml").write_text('[pip]\nexclude-newer = "2030-01-01"\n')
    for name, value in variables.items():
        monkeypatch.setenv(name, value.format(tmp_path))
    assert lock("as_of: 2021-01-01", "dated").lock.wheel("dated").version == "2"


@pytest.mark.parametrize("login", ["in the file", "in variables"])
def test_downloads_use_the_login_that_uv_has(lock, server, tmp_path, monkeypatch, login):
    lock()
    address = server.url.replace("//", "//me:a%40b@" if login == "in the file" else "//")
    index = f'[[index]]\nname = "my-own"\nurl = "{address}/simple"\ndefault = true\n'
    (tmp_path / "uv.toml").write_text(index)
    for name in ("GPURIG_PYPI_MIRROR", "UV_DEFAULT_INDEX", "UV_INDEX_URL", "PIP_INDEX_URL"):
        monkeypatch.delenv(name, raising=False)
    variables = {"UV_CONFIG_FILE": tmp_path / "uv.toml", "PIP_CONFIG_FILE": "/dev/null"}
    if login == "in variables":
        variables |= {"UV_INDEX_MY_OWN_USERNAME": "me", "UV_INDEX_MY_OWN_PASSWORD": "a@b"}
    for name, value in variables.items():
        monkeypatch.setenv(name, str(value))
    server.credentials = "me:a@b"
    assert lock(lines="tree").lock.wheel("tree")


def test_conda_uses_the_login_in_netrc(lock, server, tmp_path, monkeypatch):
    (tmp_path / "netrc").write_text("machine 127.0.0.1 login me password secret\n")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    server.credentials = "me:secret"
    assert lock().lock.python.startswith("3.10")


def test_a_download_keeps_its_bytes_and_its_own_login(server, tmp_path, monkeypatch):
    (tmp_path / "netrc").write_text("machine 127.0.0.1 login me password stale\n")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    (server.folder / "a.tar.gz").write_bytes(stored := gzip.compress(b"a" * 1000))
    server.credentials, server.more_headers = "me:fresh", {"Content-Encoding": "gzip"}
    fetch(f"{server.url.replace('//', '//me:fresh@')}/a.tar.gz", tmp_path / "a", 10**6)
    assert (tmp_path / "a").read_bytes() == stored


def test_debians_list_is_fetched_by_its_hash(server, monkeypatch):
    repository = DebianRepo(server.folder, lambda *_, data: data)
    repository.add("small", "1.0")
    repository.publish()
    (listed := server.folder / "dists/bookworm/main/binary-amd64/Packages.xz").write_text("older")
    monkeypatch.setenv("GPURIG_DEBIAN_MIRROR", server.url)
    fetched = _fetch_index("bookworm", None, Store(Progress())).files
    assert b"small" in lzma.decompress(fetched[f"main/binary-amd64/{listed.name}"].read_bytes())


@pytest.mark.parametrize(
    ("marker", "is_pinned"),
    [('os_name ~= "posix"', True), ('python_version ~= "3" and os_name == "nt"', False)],
)
def test_a_marker_without_a_meaning_locks_and_stays_current(lock, tmp_path, marker, is_pinned):
    assert bool(lock(f"pip: ['leaf; {marker}']").lock.wheel("leaf")) == is_pinned
    assert require_current_lock(open_project(str(tmp_path / "gpurig.yaml")), "--locked")
