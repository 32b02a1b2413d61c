"""The real py-rattler and uv, against tiny packages on loopback."""

import pytest

from gpurig.findings import BadInput, ToolFailed
from gpurig.lock.addresses import addresses
from gpurig.lock.changes import changes
from gpurig.lock.file import lock_bytes
from gpurig.lock.requests import pypi_requests
from gpurig.lock.solve import solve_lock
from gpurig.progress import Progress
from gpurig.spec.model import Spec
from gpurig.store.store import Store
from tests.support.python_repos import add_conda_package, add_python, add_tiny_stack, add_wheel
from tests.support.running import default_lock


@pytest.fixture
def index(server):
    return server.folder / "simple"


@pytest.fixture
def channel(server):
    return server.folder / "conda-forge"


@pytest.fixture(autouse=True)
def mirrors(server, index, channel, monkeypatch):
    add_tiny_stack(channel, index)
    monkeypatch.setenv("GPURIG_CONDA_MIRROR", server.url)
    monkeypatch.setenv("GPURIG_PYPI_MIRROR", f"{server.url}/simple")
    monkeypatch.setenv("UV_HTTP_RETRIES", "0")


def lock(earlier=None, python="3.10", pip=("tree",)):
    spec = Spec(cuda="10.2", python=python, apt=("git", "vim"), pip=pip)
    if earlier is None:  # Only the Debian part is current, so that no sandbox is needed.
        shipped = default_lock()
        emptied = {"requests": ()}
        earlier = shipped.model_copy(
            update={
                "conda": shipped.conda.model_copy(update=emptied),
                "pypi": shipped.pypi.model_copy(update=emptied | {"wheels": ()}),
            }
        )
    return solve_lock(spec, None, earlier, Store(Progress()), run_on_base=None)


def moved(old, new):
    return list(map(str, changes(old, new)))


def test_every_file_is_pinned_and_can_be_fetched_again(server):
    locked = lock()
    assert [it.name for it in locked.pypi.wheels] == ["leaf", "pip", "setuptools", "tree", "wheel"]
    assert (locked.python, locked.cuda, len(locked.conda.packages)) == ("3.10.1", "10.2.89", 4)
    assert b"127.0.0.1" not in lock_bytes(locked)
    files = [*locked.conda.packages, *locked.pypi.wheels]
    store = Store(Progress())
    for pinned in files:
        store.path(pinned).unlink(missing_ok=True)
    store.ensure(files, lambda missing: addresses(locked, missing))
    assert [store.path(it).stat().st_size for it in files] == [it.size for it in files]


def test_only_the_wheels_that_must_move_do(index):
    first = lock()
    for name in ("leaf", "tree", "pip"):
        add_wheel(index, name, "2.0")
    add_wheel(index, "easy", "1.0", requires=["leaf"])
    add_wheel(index, "picky", "1.0", requires=["leaf>=2"])
    assert moved(first, lock(first, pip=("easy", "tree"))) == ["+ wheel easy 1.0"]
    assert moved(first, lock(first, pip=("picky", "tree"))) == [
        "~ wheel leaf 1.0 -> 2.0",
        "+ wheel picky 1.0",
    ]
    assert moved(first, lock(first, pip=())) == ["- wheel leaf 1.0", "- wheel tree 1.0"]


@pytest.mark.parametrize("added", ["alone", "easy", "picky", "flexible", "leaf", "absent"])
def test_an_added_request_is_solved_as_a_full_run_would(index, server, monkeypatch, added):
    first = lock()
    add_wheel(index, "leaf", "2.0")
    add_wheel(index, "alone", "1.0")
    add_wheel(index, "easy", "1.0", requires=["leaf", "alone"])
    add_wheel(index, "picky", "1.0", requires=["leaf>=2"])
    add_wheel(index, "flexible", "1.0", requires=["leaf"])
    add_wheel(index, "flexible", "2.0", requires=["leaf>=2"])

    def outcome():
        try:
            return lock(first, pip=(added, "tree"))
        except BadInput as error:
            return error.findings

    server.requests.clear()
    quick = outcome()
    asked_for_others = any("tree" in path for path, _ in server.requests)
    assert asked_for_others == (added not in ("alone", "easy"))
    monkeypatch.setattr("gpurig.lock.solve.added_requests", lambda *_: [])
    assert quick == outcome()


def test_a_lock_without_dependents_gains_none_for_one_package(index):
    first = lock()
    first = first.model_copy(update={"pypi": first.pypi.model_copy(update={"required_by": {}})})
    add_wheel(index, "alone", "1.0")
    assert lock(first, pip=("alone", "tree")).pypi.required_by == {}


def test_only_the_conda_packages_that_must_move_do(channel):
    first = lock()
    add_conda_package(channel, "libtiny", "2.0", {"lib/libtiny.so": "2.0"})
    add_python(channel, "3.9.1")
    assert moved(first, lock(first, python="3.9")) == ["~ conda python 3.10.1 -> 3.9.1"]


def test_unchanged_requests_ask_no_server(server):
    first = lock()
    server.requests.clear()
    assert lock(first) == first
    assert server.requests == []


def test_the_most_portable_native_wheel_is_chosen(index):
    for tag in ("py3-none-any", "cp39-cp39-manylinux_2_17_x86_64", "cp310-cp310-win_amd64"):
        add_wheel(index, "native", "1.0", tag=tag)
    for glibc in (17, 34):
        add_wheel(index, "native", "1.0", tag=f"cp310-cp310-manylinux_2_{glibc}_x86_64")
    chosen = lock(pip=("native",)).wheel("native")
    assert chosen.file == "native-1.0-cp310-cp310-manylinux_2_17_x86_64.whl"


def test_private_index(server, monkeypatch):
    first = lock()
    server.credentials = "me:s3cret"
    monkeypatch.setenv("GPURIG_PYPI_MIRROR", server.url.replace("//", "//me:s3cret@") + "/simple")
    add_wheel(server.folder / "simple", "private", "1.0")
    locked = lock(first, pip=("private",))
    assert locked.wheel("private")
    assert b"s3cret" not in lock_bytes(locked)


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ({"pip": ("absent",)}, "absent"),
        ({"pip": ("leaf>5", "tree")}, "leaf>5"),
        ({"pip": ("wants-tvm",)}, "depends on tvm, which Apache TVM does not publish"),
        ({"python": "3.99"}, "python 3.99"),
    ],
)
def test_unsolvable_spec_names_the_cause(index, spec, cause):
    add_wheel(index, "tvm", "1.0")
    add_wheel(index, "wants-tvm", "1.0", requires=["tvm"])
    with pytest.raises(BadInput, match=cause):
        lock(**spec)


@pytest.mark.parametrize("path", ["simple/tree/", "conda-forge/noarch/repodata.json"])
def test_failing_server_is_not_blamed_on_the_spec(server, path):
    server.faults[path] = [400] * 20
    with pytest.raises(ToolFailed, match="400"):
        lock()


def test_old_torch_gets_its_pair_and_its_undeclared_limits():
    requests = set(pypi_requests(Spec(cuda="10.2", python="3.9", torch="1.10")))
    assert {"torch==1.10.2", "torchvision==0.11.3", "numpy<2", "setuptools<70"} <= requests
    assert "pillow<7" in pypi_requests(Spec(cuda="10.0", python="3.7", torch="1.2"))
    without = pypi_requests(Spec(cuda="10.2", python="3.9", torch="1.10", torchvision="none"))
    assert not [request for request in without if request.startswith("torchvision")]
