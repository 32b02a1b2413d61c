"""Every pattern that reads uv's messages, against the real uv and tiny packages on loopback.

Run these after raising the upper bound on uv: a failure names the wording that changed.
"""

import pytest

from gpurig.findings import ToolFailed
from gpurig.lock.uv import NeedsMetadata, NoSolution, RefusedMetadata, Uv
from gpurig.lock.uv_messages import Dependency, dependency_against_pin, parse_conflict
from gpurig.store.cache import cache_folder
from tests.support.projects import package_files
from tests.support.python_repos import add_sdist, add_wheel

PYTHON = "3.10.1"


@pytest.fixture(autouse=True)
def index(server, monkeypatch):
    monkeypatch.setenv("GPURIG_PYPI_MIRROR", f"{server.url}/simple")
    monkeypatch.setenv("UV_HTTP_RETRIES", "0")
    for version in ("1.0", "2.0"):
        add_wheel(server.folder / "simple", "leaf", version)
    return server.folder / "simple"


def message_for(*requests, as_of=None):
    with pytest.raises(NoSolution) as raised:
        Uv(PYTHON, as_of).resolve(requests, sdists={})
    return str(raised.value)


def conflict_for(*requests, as_of=None):
    return parse_conflict(message_for(*requests, as_of=as_of))


def test_unknown_package():
    conflict = conflict_for("gone==1.0", "leaf")
    assert conflict.missing_packages == conflict.requested == {"gone"}
    assert (conflict.dependencies, conflict.published_later) == ({}, {})
    assert not conflict.wrong_python


def test_package_with_no_release_by_the_date(index):
    add_wheel(index, "late", "1.0", day="2021-02-03")
    assert conflict_for("late", as_of="2020-01-01").missing_packages == {"late"}


@pytest.mark.parametrize("requirement", ["leaf==7.0", "leaf>=7"])
def test_unknown_version(requirement):
    conflict = conflict_for(requirement)
    assert conflict.missing_versions == conflict.requested == {"leaf"}
    assert conflict.lacks_version_of("leaf")
    assert not conflict.lacks_version_of("lea")
    assert not conflict.missing_packages


def test_release_after_the_date(index):
    add_wheel(index, "leaf", "3.0", day="2021-02-03")
    message = message_for("leaf==3.0", as_of="2020-01-01")
    assert "exclude-newer" not in message
    assert "Consider using" not in message
    conflict = parse_conflict(message)
    assert conflict.published_later == {"leaf": "2021-02-03"}
    assert "hint" in message
    assert "hint" not in conflict.explanation


def test_dependency_that_contradicts_a_pin(index):
    add_wheel(index, "picky", "1.0", requires=["leaf>=2"])
    conflict = conflict_for("leaf==1.0", "picky==1.0")
    assert conflict.requested == {"leaf", "picky"}
    assert conflict.dependencies == {"leaf": Dependency("picky", "leaf>=2")}
    assert (
        conflict.first_cause
        == "all versions of picky depend on leaf>=2 and the spec depends on leaf==1.0"
    )


def test_two_requirements_in_one_phrase(index):
    add_wheel(index, "picky", "1.0", requires=["leaf>=2"])
    add_wheel(index, "stubborn", "1.0", requires=["leaf<2"])
    conflict = conflict_for("picky==1.0", "stubborn==1.0")
    assert "the spec depends on picky==1.0 and stubborn==1.0" in conflict.explanation
    assert conflict.requested == {"picky", "stubborn"}


@pytest.mark.parametrize("requirement", ["picky", "picky==1.0", "picky>=1"])
def test_package_that_asks_for_another_version_is_named(index, requirement):
    for version in ("1.0", "1.1"):
        add_wheel(index, "picky", version, requires=["leaf>=2"])
    message = message_for("leaf==1.0", requirement)
    assert dependency_against_pin(message, "leaf") == Dependency("picky", "leaf>=2")
    assert dependency_against_pin(message, "picky") is None
    assert dependency_against_pin(message_for("leaf<2", requirement), "leaf") is None


def test_wheel_for_another_python(index):
    add_wheel(index, "ancient", "1.0", tag="cp27-cp27mu-manylinux1_x86_64")
    assert conflict_for("ancient==1.0").wrong_python


def test_release_that_requires_another_python(index):
    page = add_wheel(index, "modern", "1.0").with_name("index.html")
    page.write_text(page.read_text().replace("<a ", '<a data-requires-python="&gt;=3.12" '))
    assert conflict_for("modern==1.0").wrong_python


def test_invalid_metadata(index):
    add_wheel(index, "frames", "0.24.2", requires=["leaf (>=2011k)"])
    add_wheel(index, "frames", "0.13.1")
    for request in ("frames==0.24.2", "frames"):
        with pytest.raises(RefusedMetadata) as raised:
            Uv(PYTHON).resolve([request])
        assert raised.value.release == ("frames", "0.24.2")


def test_sdist_that_would_have_to_be_built(index):
    add_sdist(index, "unbuilt", "1.0", package_files("unbuilt"))
    with pytest.raises(NeedsMetadata) as raised:
        Uv(PYTHON).resolve(["unbuilt"], sdists={})
    assert raised.value.release == ("unbuilt", "1.0")


def test_guard_against_building_is_restored(index):
    add_sdist(index, "unbuilt", "1.0", package_files("unbuilt"))
    Uv(PYTHON).resolve([])
    [guard] = cache_folder("uv").glob("gpurig-python-*/lib/*/site-packages/guard.pth")
    guard.unlink()
    with pytest.raises(NeedsMetadata):
        Uv(PYTHON).resolve(["unbuilt"], sdists={})
    assert guard.exists()


def test_sdist_that_cannot_be_downloaded_is_a_network_failure(index):
    add_sdist(index, "unbuilt", "1.0", package_files("unbuilt")).unlink()
    with pytest.raises(ToolFailed, match="could not read the index"):
        Uv(PYTHON).resolve(["unbuilt"], sdists={})


def test_index_that_refuses_to_answer_is_not_a_conflict(server):
    server.credentials = "me:s3cret"
    with pytest.raises(ToolFailed, match="No solution found"):
        Uv(PYTHON).resolve(["leaf"])
