"""Requirements files and the project's own keys, as people type them."""

import subprocess

import pytest

from gpurig.findings import BadInput
from gpurig.image.tars import tar_chunks
from gpurig.layers.environment import Layout, environment, login_script
from gpurig.lock.sources.files import local_inputs, project_entries
from gpurig.spec.load import load_spec, parse_spec
from gpurig.spec.model import render
from gpurig.spec.project import open_project
from tests.support.projects import write_files
from tests.support.running import default_lock

MINIMAL = "cuda: 10.2\npython: 3.8\n"
CLEAN = """\
-r more/base.txt
--extra-index-url https://me:s3cret@index.test/simple
Ray[tune,serve]>=1 ; python_version >= "3"
pywin32; sys_platform == "win32"
-e .[dev]
fork @ git+https://me:s3cret@git.test/a/fork.git@fix/it#subdirectory=py
-e git+git@git.test:a/other.git@v1#egg=Other_Name
torch==1.12.1+cu102
"""


@pytest.fixture
def project(tmp_path):
    def opened(requirements="", spec="", **files):
        text = f"{MINIMAL}requirements: requirements.txt\n{spec}"
        usual = {"setup.py": "", "more/base.txt": "six==1.15.0\n-r ../requirements.txt\n"}
        files |= {"gpurig.yaml": text, "requirements.txt": requirements}
        return open_project(str(write_files(tmp_path / "project", usual | files)))

    return opened


def test_every_kind_of_line(project):
    opened = project(CLEAN)
    assert [(it.request, it.address, it.editable) for it in opened.requirements.lines] == [
        ("six==1.15.0", None, False),
        ('ray[serve,tune]>=1; python_version >= "3"', None, False),
        ("[dev]", None, True),
        ("fork", "git+https://me:s3cret@git.test/a/fork.git@fix/it", False),
        ("other-name", "git+ssh://git@git.test/a/other.git@v1", False),
    ]
    assert (opened.effective_spec.torch, opened.effective_spec.torchvision) == ("1.12.1", "none")


@pytest.mark.parametrize(
    "typed",
    [
        CLEAN.replace("\n", "\r\n").encode("utf-16"),
        CLEAN.encode("utf-8-sig"),
        "# Needs\n\n" + CLEAN.replace("\n", "\t# why\n  "),
        CLEAN.replace(">=1", " \\\n   >= 1").replace("-r ", "--requirement="),
        CLEAN.replace("s3cret", "${TOKEN}").replace("more/", "more\\"),
    ],
    ids=range(5),
)
def test_file_as_people_save_it_means_the_same(project, typed):
    clean = local_inputs(project(CLEAN))["requirements"]
    assert local_inputs(project(typed))["requirements"] == clean
    assert local_inputs(project(CLEAN.replace(">=1", ">=2")))["requirements"] != clean


def test_all_faults_are_reported_at_once_without_passwords(project):
    lines = "numpy=1.19\nok\n-r gone.txt\n-e ./gone\nsvn+https://me:s3cret@a.test/b\n--what\n"
    with pytest.raises(BadInput) as raised:
        project(lines)
    assert [it.line for it in raised.value.findings] == [1, 3, 4, 5, 6]
    assert "s3cret" not in str(raised.value)
    assert project("numpy=1.19\nok\n", "without: NumPy").requirements.lines[0].name == "ok"


@pytest.mark.parametrize(
    ("lines", "spec", "expected"),
    [
        ("torch>=1.2\ntorchvision", "as_of: 2020-07-15", ("1.5.1", "0.6.1")),
        ("torch", "", ("1.12.1", "none")),
        ("torchvision==0.8.1", "", ("1.7.0", "0.8.1")),
        ("torch>=1.2", "torch: 1.8", ("1.8", None)),
        ("torch==1.6.0", "torch: 1.12.1\nwithout: torch", ("1.12.1", None)),
    ],
)
def test_torch_is_settled(project, lines, spec, expected):
    settled = project(lines, spec).effective_spec
    assert (settled.torch, settled.torchvision) == expected


@pytest.mark.parametrize("line", ["torch==1.6.0", "torch==1.12.1+cpu", "torch==1.12.1+cu113"])
def test_line_for_another_torch_is_refused(project, line):
    with pytest.raises(BadInput) as raised:
        project(f"six\n{line}", "torch: 1.12.1")
    assert [(it.code, it.line) for it in raised.value.findings] == [("torch-replaced", 2)]


def test_files_leave_out_what_is_ignored_or_secret(project):
    files = dict.fromkeys(["a.py", "data/big", "keep.log", "x.log", "sub/y.tmp", ".netrc"], "")
    files |= dict.fromkeys([".git/config", "gpurig.lock", "image.tar", "v/pyvenv.cfg", "y.tmp"], "")
    files |= {".gitignore": "*.log\r\n", ".gpurigignore": "data/\n!keep.log\n!.netrc"}
    entries = list(project_entries(project(CLEAN, **files, **{"sub/.gitignore": "*.tmp"})))
    assert {it.path.removeprefix("source/") for it in entries if "ignore" not in it.path} == {
        *("source", "a.py", "keep.log", "y.tmp", "setup.py", "requirements.txt", "more/base.txt")
    }
    assert b"s3cret" not in b"".join(tar_chunks(entries))


OWN_KEYS = """\
as_of: 2020/7/15
conda: [conda-forge::FFmpeg = 4.3, jq >=1.5, <2]
env: {B: "x, y", A: 1, PATH: $PROJECT/bin:$PATH}
user: dev
imports: cv2, a.b
tests: ["z, first", a second]
tvm: my-tvm
steps:
  - {name: My_TVM, git: "git@git.test:a/b.git", ref: v0.7, apt: make, run: [z, a]}
"""


def test_own_keys_read_back_from_the_carried_spec():
    spec = parse_spec((MINIMAL + OWN_KEYS).encode(), "spec")
    assert (spec.as_of, spec.conda) == ("2020-07-15", ("ffmpeg=4.3", "jq>=1.5,<2"))
    assert (spec.tests, spec.steps[0].run) == (("z, first", "a second"), ("z", "a"))
    assert parse_spec(render(spec.as_data()).encode(), "carried") == spec


def test_extending_keeps_the_order_and_the_paths(tmp_path):
    parent = MINIMAL + OWN_KEYS + "  - {name: second, path: src, run: a}\nfiles: src"
    child = "extends: ../base.yaml\nenv: {A: 2}\nsteps: {name: my-tvm, run: b}\ntests: c"
    write_files(tmp_path, {"base.yaml": parent, "src/a": "", "child/gpurig.yaml": child})
    spec = load_spec(tmp_path / "child/gpurig.yaml")
    assert [(it.run, it.path) for it in spec.steps] == [(("b",), None), (("a",), "../src")]
    assert (spec.env[:2], spec.tests[-1], spec.files) == (("A=2", "B=x, y"), "c", ("../src",))


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("as_of: 07/08/2020", "with the year first"),
        ("as_of: 2020-02-30", "not a day"),
        ("conda: [pytorch::faiss]", "conda-forge only"),
        ("conda: [cudatoolkit=10.2]", "would not be checked"),
        ("env: {A B: 1}", "not a variable"),
        ("env: {INDEX: 'https://me:s3cret@a.test'}", "holds credentials"),
        ("imports: [a-b]", "not a module"),
        ("user: Me Too", "not a user's name"),
        ("tvm: nightly", "not a version, a wheel or the name of a step"),
        ("steps: {name: a, run: b, archive: 'https://a.test/a.tgz'}", "without a hash"),
        ("steps: {name: a, run: b, git: 'https://me:s3cret@a.test/a'}", "holds credentials"),
        ("steps: {name: a, run: b, git: 'https://a.test/a', ref: --upload-pack=x}", "not a commit"),
        ("steps: {name: a}", "runs nothing"),
    ],
)
def test_bad_value_is_named(line, cause):
    with pytest.raises(BadInput, match=f"spec:3: .*{cause}") as raised:
        parse_spec((MINIMAL + line).encode(), "spec")
    assert "s3cret" not in str(raised.value)


def test_env_follows_the_layout_and_stays_text():
    own = ["A=$(id) `id` '\"$HOME", "PATH=$PROJECT/$(id):$PATH", "DATA=${PREFIX}/data"]
    lock = default_lock().model_copy(update={"spec": {"env": own}})
    moved = environment(lock, Layout("/srv/old"))
    assert moved["DATA"] == "/srv/old/data"
    assert moved["PATH"].startswith("/srv/old/project/$(id):/srv/old/bin:")
    script = login_script(lock) * 2 + 'printf "%s\\n" "$A" "$PATH"'
    said = subprocess.check_output(["/bin/sh", "-c", script], env={"PATH": "/x"}, text=True)
    assert said.splitlines() == [
        "$(id) `id` '\"$HOME",
        "/opt/gpurig/project/$(id):/opt/gpurig/bin:/usr/local/nvidia/bin:/usr/local/cuda/bin:/x",
    ]
