"""No output replaces an input."""

import pytest

from tests.support.projects import write_files
from tests.support.running import NO_ENGINE, gpurig

FILES = {
    "gpurig.yaml": "cuda: 10.2\npython: 3.10\nbase: base.tar\nrequirements: r.txt\nfiles: [a.xml]",
    **dict.fromkeys(["base.tar", "a.xml", "train.py", "all.tar", "hosts"], "mine"),
    "r.txt": "six",
    "results.json": "workloads: [conv]",
}


@pytest.mark.parametrize(
    "command",
    [
        "verify --image a:b --junit gpurig.yaml",
        "verify --image a:b --junit gpurig.lock",
        "verify --image a:b --junit train.py",
        "verify --image all.tar --junit all.tar",
        "build-image --junit a.xml",
        "build-image --junit link.xml",
        "build-image --output base.tar",
        "build-image --output all.tar --bundle all.tar",
        "build-image --output new.tar --junit new.tar",
        "bundle --output base.tar",
        "sbom --output r.txt",
        "sbom --output train.py",
        "provision --inventory hosts --write-vars hosts",
        "provision --write-vars gpurig.yaml",
        "bench --local --config results.json --output .",
        "verify --image a:b --junit ~nobody-at-all/a.xml",
    ],
)
def test_it_is_refused_and_nothing_changes(tmp_path, command):
    (write_files(tmp_path / "p", FILES) / "link.xml").symlink_to("r.txt")
    ran = gpurig(*command.split(), "--json", cwd=tmp_path / "p", env=NO_ENGINE)
    assert (ran.status, ran.errors[0]["code"]) == (2, "bad-flag"), ran.stdout
    assert {name: (tmp_path / "p" / name).read_text() for name in FILES} == FILES
