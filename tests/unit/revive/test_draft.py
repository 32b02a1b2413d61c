"""`init --from`, with the real uv and git against tiny packages on loopback."""

from types import SimpleNamespace

import pytest

from gpurig.findings import Faulty
from gpurig.revive.draft import draft_from
from gpurig.revive.evidence import Evidence, Packages
from gpurig.revive.readers import READERS
from gpurig.revive.report import what_changed
from gpurig.spec.load import load_spec
from gpurig.spec.project import open_project
from gpurig.spec.requirement_lines import Line
from gpurig.spec.requirements import Requirements
from gpurig.versions import NONE
from tests.support.projects import commit, package_files
from tests.support.python_repos import add_sdist, add_wheel

pytestmark = pytest.mark.usefixtures("index")


def drafted(folder, files, day="2020-12-01"):
    commit(folder, files, day)
    draft = draft_from(folder, [], None, None, folder)
    (folder / "gpurig.yaml").write_text(draft.text)
    open_project(str(folder))
    return load_spec(folder / "gpurig.yaml"), draft.findings


def test_init_from_a_conda_environment(tmp_path, index):
    add_wheel(index, "torchvision", "0.8.1")
    environment = """\
channels: [pytorch, defaults]
dependencies:
  - python=3.8.5
  - cudatoolkit=10.2
  - pytorch::pytorch=1.7.0=py3.8_cuda10.2.89_cudnn7.6.5_0
  - torchvision=0.8.1
  - numpy>=1.19,<2
  - mkl=2020.2=256
  - ffmpeg
  - pip:
    - tree==1.0
    - -e .
"""
    files = {"environment.yml": environment, "setup.py": "", "a.py": "\nfrom tvm import te, relay"}
    spec, findings = drafted(tmp_path / "old", files)
    assert (spec.cuda, spec.python, spec.torch, spec.as_of) == (
        "10.2",
        "3.8",
        "1.7.0",
        "2020-12-01",
    )
    assert (spec.pip, spec.conda) == (("numpy<2,>=1.19",), ("ffmpeg",))
    assert {it.line for it in findings if it.code.startswith("line-")} == set(range(3, 10))
    assert [it.line for it in findings if it.code == "tvm-relay-missing"] == [2]


@pytest.mark.heavy
def test_init_from_a_desktops_freeze(tmp_path, index):
    for name in ("net", "net-cu92", "net-cu102"):
        add_wheel(index, name, "1.0")
    add_wheel(index, "leaf", "2.0")
    add_wheel(index, "picky", "1.0", requires=["leaf>=2"])
    add_wheel(index, "late", "1.0", day="2020-12-05")
    add_wheel(index, "compiled", "1.0", tag="cp36-cp36m-manylinux1_x86_64")
    add_sdist(index, "compiled", "1.0", package_files("compiled"))
    add_wheel(index, "compiled", "1.1", tag="cp37-cp37m-manylinux1_x86_64")
    lines = (
        "apturl==0.5.2 ufw==0.35 pycups==1.9.73 gone==1.0 late==1.0 leaf==1.0 picky==1.0 net==1.0"
    )
    lines += (
        " net-cu92==1.0 net-cu102==1.0 tree==7.0 numpy=1.19.2=py37_0 torch==1.7.0+cpu compiled==1.0"
    )
    files = {"requirements.txt": lines.replace(" ", "\r\n").encode("utf-16")}
    spec, _ = drafted(tmp_path / "old", files | {".python-version": "3.7.9"})
    assert spec.without == ("apturl", "gone", "net", "net-cu92", "numpy", "pycups", "torch", "ufw")
    assert spec.pip == ("compiled==1.1", "leaf", "numpy==1.19.2", "tree")
    assert (spec.python, spec.torch, spec.torchvision) == ("3.7", "1.7.0", NONE)
    assert spec.as_of == "2020-12-05"


def test_each_conflict_is_explained(tmp_path, index):
    add_wheel(index, "leaf", "2.0")
    add_wheel(index, "picky", "1.0", requires=["leaf>=2"])
    add_wheel(index, "ancient", "1.0", tag="cp27-cp27mu-manylinux1_x86_64")
    add_wheel(index, "ancient", "2.0")
    lines = "gone==1.0\nleaf==1.0\npicky==1.0\ntree==7.0\nancient==1.0\n"
    _, findings = drafted(tmp_path / "old", {"requirements.txt": lines, "runtime.txt": "3.8"})
    assert {it.line: it.problem for it in findings if it.code.startswith("line-")} == {
        1: "gone==1.0 is dropped: the index has no gone as of 2020-12-01.",
        2: "leaf==1.0 becomes leaf: picky needs leaf>=2.",
        4: "tree==7.0 becomes tree: the index has no such version as of 2020-12-01.",
        5: "ancient==1.0 becomes ancient: it has no build for Python 3.8.",
    }


def read_shopping_list(project, earlier):
    python, *names = project.package_list.read_text().split()
    lines = [Line(file=str(project.package_list), name=name) for name in names]
    packages = Packages(Requirements(lines), spec_can_read=False)
    return Evidence(packages=packages, keys={"python": (python, project.package_list.name)})


@pytest.mark.parametrize("given", [".", "shopping.list"])
def test_a_new_kind_of_package_list_needs_only_its_reader(tmp_path, monkeypatch, given):
    reader = SimpleNamespace(PACKAGE_LISTS=["*.list"], read=read_shopping_list)
    monkeypatch.setattr("gpurig.revive.readers.READERS", [*READERS, reader])
    commit(folder := tmp_path / "old", {"shopping.list": "3.9 tree gone"}, "2021-03-04")
    draft = draft_from(folder / given, [], None, None, folder)
    (folder / "gpurig.yaml").write_text(draft.text)
    spec = load_spec(folder / "gpurig.yaml")
    assert (spec.python, spec.as_of) == ("3.9", "2021-03-04")
    assert (spec.pip, spec.requirements) == (("tree",), ())
    assert "# from shopping.list" in draft.text


def test_a_new_kind_of_evidence_needs_only_its_reader(tmp_path, monkeypatch):
    def read(project, earlier):
        return Evidence(keys={"cuda": ((project.folder / "CUDA").read_text(), "CUDA")})

    reader = SimpleNamespace(PACKAGE_LISTS=(), read=read)
    monkeypatch.setattr("gpurig.revive.readers.READERS", [*READERS, reader])
    spec, _ = drafted(tmp_path / "old", {"requirements.txt": "tree", "CUDA": "10.1"})
    assert (spec.cuda, spec.requirements) == ("10.1", ("requirements.txt",))


def draft_of(folder, files, day="2020-12-01", gpus=()):
    commit(folder, files, day)
    draft = draft_from(folder, list(gpus), None, None, folder)
    (folder / "gpurig.yaml").write_text(draft.text)
    return open_project(str(folder)).spec, draft


def test_project_with_no_list_gets_what_it_imports_and_nothing_by_name_alone(tmp_path, index):
    for name in ("pyyaml", "stranger", "tqdm", "my-project"):
        add_wheel(index, name, "1.0")
    code = "import torch, yaml, stranger, tree\ntry:\n  import tqdm\nexcept: pass"
    readme = "PyTorch 1.7.0\n\n    pip install tree my-project placeholder"
    spec, draft = draft_of(tmp_path / "old", {"my_project.py": code, "README.md": readme})
    assert (spec.torch, spec.pip, spec.as_of) == ("1.7.0", ("pyyaml", "tree"), "2020-12-01")
    assert "# imported at my_project.py:1" in draft.text
    assert "for torch==1.7.0, from README.md:1" in draft.text
    [unknown] = [it.problem for it in draft.findings if it.code == "import-unknown"]
    assert "stranger (my_project.py:1)" in unknown


def test_a_listed_variant_supplies_its_module(tmp_path, index):
    add_wheel(index, "opencv-contrib-python", "1.0")
    files = {"requirements.txt": "opencv-contrib-python", "a.py": "import cv2"}
    spec, _ = draft_of(tmp_path / "old", files | {"Dockerfile": "RUN pip install tree==1.0"})
    assert (spec.pip, "libgl1" in spec.apt) == ((), True)


def test_names_in_use_and_known_pairs_hold_packages_back(tmp_path, index):
    for name, versions in {"scipy": ("1.2.3", "1.5.0"), "numba": ("0.49.1", "0.51.0")}.items():
        for version in versions:
            add_wheel(index, name, version)
    add_wheel(index, "librosa", "0.7.2", requires=["numba"])
    code = "import numpy as np\nfrom scipy.misc import imread\nnp.float"
    spec, draft = draft_of(tmp_path / "old", {"requirements.txt": "librosa==0.7.2", "a.py": code})
    assert spec.pip == ("numba<0.50", "numpy", "scipy<1.3")
    assert "a.py:2 uses scipy.misc.imread, which went in 1.3.0" in draft.text


def test_day_moves_for_an_import_that_came_later_than_the_list(tmp_path, index):
    add_wheel(index, "einops", "0.1", day="2020-03-01")
    add_wheel(index, "timm", "0.1", day="2024-01-01")
    commit(tmp_path / "old", {"requirements.txt": "tree==1.0"}, "2020-01-01")
    spec, draft = draft_of(tmp_path / "old", {"a.py": "import einops, timm"}, "2020-06-01")
    assert (spec.as_of, spec.pip) == ("2020-03-01", ("einops",))
    assert [it.code for it in draft.findings if "timm is dropped" in it.problem] == ["line-dropped"]


def test_a_later_framework_is_not_held_to_the_day(tmp_path, index):
    add_wheel(
        index, "torch", "1.13.1", requires=["nvidia-cublas-cu11==11.10.3.66"], day="2022-12-15"
    )
    add_wheel(index, "nvidia-cublas-cu11", "11.10.3.66", day="2022-06-01")
    files = {"requirements.txt": "torch==1.4.0", "a.py": "import torch"}
    spec, draft = draft_of(tmp_path / "old", files, gpus=["rtx3090"])
    assert (spec.torch, spec.cuda, spec.as_of) == ("1.13.1", "11.7", "2020-12-01")
    [change] = (it for it in what_changed(draft.findings) if it.startswith("torch"))
    assert "torch 1.4.0 becomes 1.13.1" in change


def test_the_frameworks_own_index_gives_a_nearer_build(tmp_path, index):
    add_wheel(index.parent / "torch/lts/1.8/cu111", "torch", "1.8.2+cu111")
    files = {"requirements.txt": "torch==1.4.0", "a.py": "import torch"}
    assert draft_of(tmp_path / "old", files, gpus=["rtx3090"])[0].torch == "1.8.2+cu111"


@pytest.mark.parametrize(
    ("code", "said"),
    [
        ("import tensorflow as tf\ntf.contrib.slim", "a.py:2 uses tensorflow.contrib.slim"),
        ("import torch\nfrom torch._thnn import x", "a.py:2 uses torch._thnn.x"),
    ],
)
def test_where_no_build_can_serve_the_cards_that_would_are_named(tmp_path, code, said):
    with pytest.raises(Faulty) as refusal:
        draft_of(tmp_path / "old", {"a.py": code}, gpus=["rtx3090"])
    [finding] = refusal.value.findings
    assert (finding.code, said in finding.problem) == ("no-such-build", True)
    assert "v100" in finding.remedy
    assert "a100" not in finding.remedy


def test_conda_line_for_a_framework_keeps_its_pin(tmp_path, index):
    add_wheel(index, "tensorflow-gpu", "1.14.0")
    files = {"environment.yml": "dependencies: [python=3.7, tensorflow-gpu==1.14]"}
    spec, _ = draft_of(tmp_path / "old", files, gpus=["k80"])
    assert (spec.tensorflow, spec.cuda, spec.conda) == ("1.14.0", "10.0", ())


def test_package_is_not_installed_if_that_would_bring_back_a_changed_pin(tmp_path):
    script = "setup(install_requires=['tree=={}'])"
    kept, _ = draft_of(tmp_path / "kept", {"setup.py": script.format("1.0")})
    changed, _ = draft_of(tmp_path / "changed", {"setup.py": script.format("7.0")})
    assert (kept.requirements, changed.requirements, changed.pip) == (("setup.py",), (), ("tree",))


@pytest.mark.parametrize(
    ("line", "code", "day", "chosen"),
    [
        ("torch==0.1.12", "import torch", "2017-06-01", ("torch", "1.2.0")),
        ("torch", "import torch", "2016-12-30", ("torch", "1.2.0")),
        ("tensorflow==1.2.0", "import tensorflow", "2021-06-01", ("tensorflow", "1.13.2")),
        ("tensorflow-cpu==2.3.0", "import tensorflow", "2020-09-01", ("tensorflow", "2.3.0")),
        (
            "https://example.org/cpu/torch-1.7.0%2Bcpu-cp38-cp38-linux_x86_64.whl",
            "",
            "2020-12-01",
            ("torch", "1.7.0"),
        ),
    ],
)
def test_a_framework_that_cannot_be_had_as_listed_gets_the_nearest_cuda_build(
    tmp_path, index, line, code, day, chosen
):
    key, version = chosen
    add_wheel(index, "tensorflow-gpu" if version[:4] == "1.13" else key, version, day="2016-01-01")
    for name in ("pip", "setuptools", "wheel", "numpy"):
        add_wheel(index, name, "0.1", day="2016-01-01")
    spec, _ = draft_of(tmp_path / "old", {"requirements.txt": line, "a.py": code}, day, ["k80"])
    assert (spec.version(key), spec.pip) == (version, ())


def test_a_withdrawn_companion_moves_with_its_framework(tmp_path, index):
    add_wheel(index, "torch", "1.2.0")
    add_wheel(index, "torchvision", "0.4.0")
    add_wheel(index, "pillow", "6.0.0")
    files = {"README.md": "PyTorch 0.4.0+", "a.py": "import torch, torchvision"}
    spec, _ = draft_of(tmp_path / "old", files, "2019-04-22", ["k80"])
    assert (spec.torch, spec.torchvision) == ("1.2.0", "0.4.0")


def test_a_package_that_builds_on_a_module_does_not_supply_it(tmp_path, index):
    for name in ("onnx", "onnx-tf"):
        add_wheel(index, name, "1.0")
    spec, _ = draft_of(tmp_path / "old", {"requirements.txt": "onnx-tf", "a.py": "import onnx"})
    assert spec.pip == ("onnx",)


def test_nothing_in_an_environment_file_goes_without_a_word(tmp_path):
    environment = """\
dependencies:
  - python=3.8
  - pip: tree==1.0
  - other: [a]
pip:
  - leaf
variables:
  MY_VAR: "x: y"
  CUDA_HOME: /opt
platforms: [linux-64]
"""
    spec, findings = drafted(tmp_path / "old", {"environment.yml": environment})
    assert (spec.env, spec.pip) == (("MY_VAR=x: y",), ("leaf", "tree==1.0"))
    assert {it.line for it in findings if it.severity == "warning"} == {3, 4, 6, 9, 10}


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("setup.py", "setup(install_requires=['tree', 'leaf>>1'])"),
        ("setup.py", "print 'leaf'"),
        ("Pipfile", '[packages]\ntree = "*"\nleaf = {path = "../leaf"}'),
        ("pyproject.toml", '[tool.poetry.dependencies]\nleaf = {git = "https://h/leaf"}'),
    ],
)
def test_a_declaration_that_cannot_be_used_is_named(tmp_path, name, text):
    _, findings = drafted(tmp_path / "old", {name: text, "a.py": ""})
    assert [it.file.endswith(name) for it in findings if it.code == "line-dropped"] == [True]


def test_init_from_a_conda_export(tmp_path):
    files = {"requirements.txt": "_libgcc_mutex=0.1=main\npython=3.8.5=h_1\ntree=1.0=py_0\nleaf"}
    assert drafted(tmp_path / "old", files)[0].pip == ("tree==1.0.*",)


def test_condas_names_in_a_requirements_file_are_understood(tmp_path):
    lines = "python==3.7.9\npytorch==1.7.0\ncudatoolkit==10.2.89\ntree==1.0"
    spec, _ = drafted(tmp_path / "old", {"requirements.txt": lines, "a.py": "import torch"})
    assert (spec.python, spec.torch, spec.cuda, spec.pip) == ("3.7", "1.7.0", "10.2", ())


def test_a_module_that_the_readme_installs_from_an_address_is_said_to_be_missing(tmp_path):
    readme = "```sh\npip install git+https://git.example/lab/warpkit.git\n```\n"
    _, findings = drafted(tmp_path / "old", {"README.md": readme, "a.py": "import warpkit"})
    row = "warpkit comes from an address, which only a requirements file can hold"
    assert what_changed(findings) == [row]
