"""Which of a project's files are read, and the evidence that they give."""

import pytest

from gpurig.findings import BadInput
from gpurig.revive.readers import gather_evidence
from tests.support.projects import commit, write_files

ENVIRONMENT = "dependencies: [numpy=1.19, {pip: [tree]}]"


def test_package_lists_are_preferred_in_order(tmp_path):
    environments = ["environment.yml", "env.yaml", "conda-gpu.yml", "environment-gpu.yml"]
    others = ["requirements.txt", "requirements/base.txt", "requirements-dev.txt"]
    others += ["requirements/all.txt", "setup.py", "pyproject.toml"]
    write_files(tmp_path, dict.fromkeys(environments, ENVIRONMENT) | dict.fromkeys(others, ""))
    for name in environments + others:
        assert gather_evidence(tmp_path)[0].package_list == tmp_path / name
        (tmp_path / name).unlink()
    with pytest.raises(BadInput, match=r"has no requirements\.txt"):
        gather_evidence(tmp_path)
    with pytest.raises(BadInput, match="does not exist"):
        gather_evidence(tmp_path / "absent")


@pytest.mark.parametrize(
    ("name", "text", "conda"), [("gpu.yaml", ENVIRONMENT, ["numpy=1.19"]), ("frozen", "tree", [])]
)
def test_a_given_file_may_have_any_name(tmp_path, name, text, conda):
    write_files(tmp_path, {name: text, "requirements.txt": "leaf"})
    packages = gather_evidence(tmp_path / name)[1].packages
    assert [line.name for line in packages.requirements.lines] == ["tree"]
    assert [line for _, line in packages.conda_lines] == conda


def test_evidence_of_every_kind_is_merged(tmp_path):
    folder = tmp_path / "old"
    commit(folder, {"requirements.txt": "-r more.txt", "more.txt": ""}, "2019-01-01")
    commit(folder, {"more.txt": "tree"}, "2020-02-02")
    files = {"runtime.txt": "python-3.8.1", "a.py": "\nfrom tree import bark"}
    commit(folder, files | {"env/pyvenv.cfg": "", "env/lib/b.py": "import leaf"}, "2021-03-03")
    evidence = gather_evidence(folder)[1]
    assert evidence.day == "2020-02-02"
    assert evidence.keys == {"python": ("3.8", "runtime.txt")}
    assert evidence.imports == dict.fromkeys(["tree", "tree.bark"], (folder / "a.py", 2))
