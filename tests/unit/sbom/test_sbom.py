import io
import json
import zipfile
from urllib.parse import unquote

import pytest
import zstandard
from cyclonedx.schema import SchemaVersion
from cyclonedx.validation.json import JsonStrictValidator

from gpurig.lock.file import read_lock
from gpurig.lock.model import Archive, PythonPackages, Source
from gpurig.progress import Progress
from gpurig.sbom.document import components, document
from gpurig.spec.locate import lock_path, shipped_specs
from gpurig.store.store import Store
from tests.support.debian_repo import deb_bytes
from tests.support.python_repos import tar_bytes
from tests.support.running import default_lock

MACHINE_READABLE = """\
Format: 1.0

Files: *
License: GPL-2+ or Artistic, and Expat

Files: debian/*
License: gpl-3
 License: not a field, but a part of the text.
"""


def zip_bytes(name, content):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr(name, content)
    return buffer.getvalue()


def wheel(*headers):
    return zip_bytes("a-1.dist-info/METADATA", "\n".join(["Name: a", *headers, "", "License: no"]))


def conda(licence):
    info = tar_bytes({"info/index.json": json.dumps({"license": licence})})
    return zip_bytes("info-a.tar.zst", zstandard.compress(info))


def deb(path, content):
    return deb_bytes("a", "1", files={f"usr/share/doc/{path}": content})


def ids(*names):
    return [{"license": {"id": name}} for name in names]


def named(name):
    return [{"license": {"name": name}}]


PACKAGES = {
    "torch": (wheel("License-Expression: MIT OR 0BSD"), [{"expression": "MIT OR 0BSD"}]),
    "pip": (wheel("License: apache-2.0"), ids("Apache-2.0")),
    "idna": (
        wheel("License: Its whole\n text", "Classifier: License :: OSI Approved :: BSD License"),
        named("BSD License"),
    ),
    "onnx": (wheel("License: UNKNOWN"), None),
    "python": (conda("Python-2.0"), ids("Python-2.0")),
    "tk": (tar_bytes({"info/index.json": '{"license": "Tk\'s own"}'}, "bz2"), named("Tk's own")),
    "git": (
        deb("git/copyright", MACHINE_READABLE),
        ids("GPL-2.0-or-later", "GPL-3.0-only", "MIT") + named("Artistic"),
    ),
    "bash": (deb("bash/copyright", "See /usr/share/common-licenses/GPL-3."), named("GPL-3")),
    "dash": (deb("dash", ("link", "bash")), named("GPL-3")),
    "sed": (deb("sed/copyright", ("link", "../sed/copyright")), None),
}


def bill(lock):
    """Every other file is not the package that it claims to be."""
    store = Store(Progress())
    for _, pin in lock.pins():
        store.path(pin).write_bytes(PACKAGES.get(pin.name, [b"junk"])[0])
    text = document("env", lock, components(lock, store))
    assert JsonStrictValidator(SchemaVersion.V1_6).validate_str(text.decode()) is None
    assert text == document("env", lock, components(lock, store))
    return json.loads(text)["components"]


def test_every_pin_is_listed_with_its_hash_address_and_licence():
    listed = bill(lock := default_lock())
    by_hash = {it["hashes"][0]["content"]: it for it in listed if "hashes" in it}
    assert by_hash.keys() == {pin.sha256 for _, pin in lock.pins()}
    found = {pin.name: by_hash[pin.sha256] for _, pin in lock.pins()}
    assert {name: found[name].get("licenses") for name in PACKAGES} == {
        name: licences for name, (_, licences) in PACKAGES.items()
    }
    assert [found[name]["purl"] for name in ("adduser", "_openmp_mutex", "torch")] == [
        "pkg:deb/debian/adduser@3.134?arch=all&distro=debian-12",
        "pkg:conda/_openmp_mutex@4.5?build=20_gnu&channel=conda-forge&subdir=linux-64&type=conda",
        "pkg:pypi/torch@1.12.1?file_name=torch-1.12.1-cp310-cp310-manylinux1_x86_64.whl",
    ]


def test_projects_own_parts(monkeypatch):
    def pin(kind, name, digit, **more):
        return kind(name=name, version="1", file=f"{name}.tar", size=1, sha256=digit * 64, **more)

    sdist = tar_bytes({"old-1/tests/PKG-INFO": "License: 0BSD", "old-1/PKG-INFO": "License: MIT"})
    monkeypatch.setitem(PACKAGES, "old", [sdist])
    needs = PythonPackages(sources=[pin(Source, "tool", "1", build=PythonPackages())])
    repository = {"origin": "git+ssh://git.example/fork@main", "commit": "c" * 40}
    sources = [
        pin(Source, "old", "2", build=needs),
        pin(Source, "fork", "3", build=needs, **repository),
    ]
    pypi = default_lock().pypi.model_copy(update={"sources": tuple(sources)})
    parts = {"pypi": pypi, "files": pin(Archive, "project", "4", origin="files")}
    found = {it["name"]: it for it in bill(default_lock().model_copy(update=parts))}
    assert (found["old"]["licenses"], found["tool"]["scope"]) == (ids("MIT"), "excluded")
    assert found["old"]["purl"] == "pkg:pypi/old@1?file_name=old.tar"
    assert found["project"]["purl"] == f"pkg:generic/project@1?checksum=sha256:{'4' * 64}"
    assert unquote(found["fork"]["purl"]).endswith(f"=git+ssh://git.example/fork@{'c' * 40}")


@pytest.mark.parametrize(("name", "scope"), [("cuda-toolkit", "required"), ("libxml2", "excluded")])
def test_what_only_runs_the_installer_is_out_of_scope(name, scope):
    listed = bill(read_lock(lock_path(shipped_specs()["cuda10.2-devel"])))
    assert [it["scope"] for it in listed if it["name"] == name] == [scope]


def test_a_deb_names_its_source_for_scanners(monkeypatch):
    monkeypatch.setitem(PACKAGES, "zlib1g", [deb_bytes("zlib1g", "1", source="zlib (1:1.2-3)")])
    [zlib] = (it for it in bill(default_lock()) if it["name"] == "zlib1g")
    found = {it["name"].rpartition(":Src")[2]: it["value"] for it in zlib["properties"]}
    assert [found[it] for it in ("Name", "Epoch", "Version", "Release")] == [
        "zlib",
        "1",
        "1.2",
        "3",
    ]
    assert unquote(zlib["purl"]).endswith("upstream=zlib@1:1.2-3")
