import json

import pytest

from gpurig import shipped
from gpurig.findings import BadInput
from gpurig.lock.file import lock_bytes, parse_lock, read_lock
from gpurig.lock.update import why_stale
from gpurig.spec.locate import lock_path
from gpurig.spec.project import open_project

SPECS = sorted(shipped.IMAGES.glob("*.yaml"))
TEXT = lock_path(shipped.DEFAULT_SPEC).read_text()


@pytest.mark.parametrize("spec", SPECS, ids=lambda path: path.stem)
def test_shipped_lock_is_current_and_names_no_server(spec):
    lock = read_lock(lock_path(spec))
    assert why_stale(open_project(str(spec)), lock) is None
    assert lock_bytes(lock) == lock_path(spec).read_bytes()
    assert b"//" not in lock_bytes(lock)


def test_lock_saved_on_windows_is_the_same_lock():
    saved = b"\xef\xbb\xbf" + TEXT.replace("\n", "\r\n").encode()
    assert lock_bytes(parse_lock(saved, "a.lock")) == TEXT.encode()


def test_reformatted_lock_is_the_same_lock():
    backwards = json.loads(TEXT, object_pairs_hook=lambda pairs: dict(reversed(pairs)))
    assert lock_bytes(parse_lock(json.dumps(backwards).encode(), "a.lock")) == TEXT.encode()


def edited(change):
    data = json.loads(TEXT)
    change(data)
    return json.dumps(data)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (TEXT[:500], "not valid JSON"),
        (TEXT.replace('\n  "spec":', '\n<<<<<<< HEAD\n  "spec":'), "a.lock:4: .* merge conflict"),
        ("[" * 100_000, "not valid JSON"),
        ("[]", "damaged at its top"),
        (edited(lambda data: data.update(format=2)), "has format 2"),
        (edited(lambda data: data["pypi"]["wheels"][0].update(sha256="../x")), "wheels.0.sha256"),
        (edited(lambda data: data["debian"]["base"][0].update(file="../x")), "base.0.file"),
        (edited(lambda data: data["debian"]["base"][0].update(name="a\nb")), "base.0.name"),
        (edited(lambda data: data["debian"].update(dates={})), "debian.dates"),
        (edited(lambda data: data["conda"].update(packages=[])), "pins no"),
    ],
    ids=range(10),
)
def test_damaged_lock_is_explained(text, cause):
    with pytest.raises(BadInput, match=cause):
        parse_lock(text.encode(), "a.lock")
