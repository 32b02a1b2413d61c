"""`add`, `remove`, `why`, `export` and what `run` makes of its flags, with no engine."""

import json
import shlex
import subprocess
import sys

import jsonschema
import pytest
import yaml
from uv import find_uv_bin

from gpurig import shipped
from gpurig.cli.guide import USAGES
from gpurig.cli.program import TASKS
from gpurig.findings import BadInput
from gpurig.lock.file import read_lock
from gpurig.run.consent import require_consent
from gpurig.run.docker_client import container_process
from gpurig.run.image_facts import ImageFacts
from gpurig.run.request import RunOptions, request_for
from gpurig.spec.editing import with_items
from gpurig.spec.project import open_project
from maintenance import schema
from tests.support.projects import write_files
from tests.support.python_repos import add_wheel
from tests.support.running import NO_ENGINE, gpurig

RUN = """
run:
  mounts: [data:/data:ro]
  ports: [6006]
  env: {MODE: $fast}
  commands:
    train: python train.py --home $HOME
"""


@pytest.fixture
def here(lock, tmp_path):
    """Runs gpurig in a subfolder of a locked project."""
    lock(f"pip: [tree]   # ours\n{RUN}", "numpy")
    (tmp_path / "data").mkdir()
    return lambda *words: gpurig(*words, cwd=tmp_path / "data", env=NO_ENGINE)


def test_named_command_cannot_be_empty(tmp_path):
    (tmp_path / "gpurig.yaml").write_text("cuda: 10.2\npython: 3.10\nrun:\n  commands:\n    train:")
    ran = gpurig("run", "train", cwd=tmp_path, env=NO_ENGINE)
    assert (ran.status, "5: commands: 'train' has nothing to run." in ran.stderr) == (2, True)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("pip: [a, 'b>=1', <2]  # why\n", "pip: [a, 'b<7']       # why\n"),
        (
            "PIP:\n    - b  # why\n    # more\n    - a\n",
            "PIP:\n    - b<7 # why\n    # more\n    - a\n",
        ),
        ("pip:\n- a\n", "pip:\n- a\n- b<7\n"),
        ("pip: a, c\n", "pip: [a, c, b<7]\n"),
        ("pip:\n", "pip: [b<7]\n"),
    ],
)
def test_an_edit_keeps_the_layout(before, after):
    around = "# top\npython:   3.10   # as typed\n{}\n# next\nenv: {{A: \u201cb\u201d}}"
    edited = with_items(around.format(before), "pip", ["b<7"], lambda it: it.startswith("b"))
    assert edited == around.format(after)


def test_add_and_remove_move_only_their_own_pins(here, index, tmp_path):
    spec = tmp_path / "gpurig.yaml"
    spec.write_bytes(saved := b"\xef\xbb\xbf" + spec.read_bytes().replace(b"\n", b"\r\n"))
    add_wheel(index, "leaf", "9.0")
    for version in ("1.0", "2.0"):
        add_wheel(index, "new", version)
    added = here("add", "new<2", "--json").succeeded().json
    assert added["changes"] == [{"kind": "wheel", "name": "new", "old": None, "new": "1.0"}]
    assert b"pip: [tree, new<2] # ours\r\n" in spec.read_bytes()
    assert "- wheel new 1.0" in here("remove", "New").succeeded().stderr
    assert spec.read_bytes().split() == saved.split()
    here("remove", "numpy").succeeded()
    assert open_project(str(tmp_path)).spec.without == ("numpy",)


@pytest.mark.parametrize(
    "words", ["add absent", "add a==", "add torch", "add", "remove leaf", "add --apt --conda a"]
)
def test_a_failed_edit_changes_nothing(here, tmp_path, words):
    before = [it.read_bytes() for it in tmp_path.glob("gpurig.*")]
    assert here(*words.split()).status == 2
    assert [it.read_bytes() for it in tmp_path.glob("gpurig.*")] == before


def test_one_pin_moves_on_request(here, index, tmp_path):
    for name in ("leaf", "numpy"):
        add_wheel(index, name, "9.0")
    flags = ["lock", "--spec", tmp_path, "--json", "--upgrade-package"]
    assert [(it["name"], it["new"]) for it in here(*flags, "leaf").json["changes"]] == [
        ("leaf", "9.0")
    ]
    assert here(*flags, "leef").errors[0]["remedy"] == "Did you mean leaf?"


@pytest.mark.parametrize("is_recorded", [True, False])
def test_why_shows_the_chain(here, tmp_path, is_recorded):
    data = json.loads((tmp_path / "gpurig.lock").read_text())
    data["pypi"]["required_by"] = data["pypi"]["required_by"] if is_recorded else {}
    (tmp_path / "gpurig.lock").write_text(json.dumps(data))
    assert (
        here("why", "Leaf").succeeded().stdout == "leaf 1.0 (wheel)\n  the spec -> tree -> leaf\n"
    )
    assert here("why", "python", "--json").json["packages"][0]["chains"] == [["python"]]


def test_uv_installs_the_exported_requirements_by_hash(here, tmp_path, server):
    here("export", "--format", "requirements", "--output", "pins.txt").succeeded()
    install = [find_uv_bin(), "pip", "install", "--require-hashes", "--no-cache", "-r", "pins.txt"]
    install += [
        "--target=out",
        f"--python={sys.executable}",
        f"--default-index={server.url}/simple",
    ]
    subprocess.run(install, cwd=tmp_path / "data", check=True, capture_output=True)
    assert len(list(tmp_path.glob("data/out/*.dist-info"))) == len(
        read_lock(tmp_path / "gpurig.lock").pypi.wheels
    )
    assert here("export", "--format", "requirements", "--output", "../r.txt").status == 2


def test_compose_file_fits_its_schema_and_keeps_dollar_signs(here, tmp_path):
    here("export", "--format", "compose", "--output", "../compose.yaml").succeeded()
    check = [sys.executable, "-m", "check_jsonschema", "--builtin-schema=vendor.compose-spec"]
    subprocess.run([*check, tmp_path / "compose.yaml"], check=True)
    train = yaml.safe_load((tmp_path / "compose.yaml").read_text())["services"]["train"]
    assert (train["command"][2][-6:], train["environment"]) == ("$$HOME", {"MODE": "$$fast"})
    assert train["ports"] == ["127.0.0.1:6006:6006"]


def test_devcontainer_names_the_project_from_its_folder(here):
    ran = here("export", "--format", "devcontainer").succeeded()
    settings = json.loads(ran.stdout[ran.stdout.index("{\n") :])
    assert settings["mounts"] == [
        "type=bind,source=${localWorkspaceFolder}/data,target=/data,readonly"
    ]
    assert "the named commands" in ran.stderr


def test_schema_is_current_and_fits_the_shipped_specs():
    assert shipped.SCHEMA.read_text() == schema.text(), "run `invoke tables --offline`"
    validator = jsonschema.Draft7Validator(json.loads(schema.text()))
    for text in (*(it.read_text() for it in shipped.IMAGES.glob("*.yaml")), RUN):
        validator.validate(yaml.safe_load(text))
    assert not validator.is_valid({"gpu": "k80"})


@pytest.mark.parametrize("start", ["run", "run --", "shell --", "run --gpus none --port=1"])
def test_words_arrive_as_given(here, start):
    words = ["python", "--help", "--", "a b", "", "$(x)", "--dry", "--port"]
    ran = here("--dry", *start.split(), *words).succeeded()
    assert shlex.split(ran.stdout)[2:-2] == words


@pytest.mark.parametrize("in_file", [True, False])
def test_invokes_settings_can_make_a_run_dry(here, tmp_path, in_file):
    write_files(tmp_path, {"home/.invoke.yaml": "run: {dry: true}"})
    env = {"HOME": str(tmp_path / "home")} if in_file else {"INVOKE_RUN_DRY": "1"}
    ran = gpurig("run", "python", cwd=tmp_path, env=env | NO_ENGINE).succeeded()
    assert ran.stdout.startswith("Would run python")


def test_the_run_section_changes_no_hash(here, tmp_path):
    spec = tmp_path / "gpurig.yaml"
    before = open_project(str(spec)).spec.sha256
    spec.write_text(spec.read_text().replace(RUN, ""))
    assert open_project(str(spec)).spec.sha256 == before


def test_request_and_command_line(here, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path / "data")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "2,0")
    write_files(tmp_path, {".env": '\ufeff# note\r\nexport TOKEN="s3 cret"\r\nMODE=slow'})
    options = RunOptions(
        env_files=["../.env"], ports=["7000:6006"], env=["PATH=/mine", "GOOGLE_KEY=k"]
    )
    request = request_for(["train", "a b"], options, open_project(str(tmp_path)))
    process = container_process(
        ["docker"], ImageFacts("id", False, True, "", [], {"passwd": "", "group": ""}), request
    )
    assert process.arguments[-6:] == [
        *("id", "bash", "-c", 'python train.py --home $HOME "$@"', "train", "a b")
    ]
    assert {
        *("--workdir=/workspace/data", "--publish=127.0.0.1:7000:6006", '--gpus="device=2,0"'),
        *("--env=TOKEN", "--env=GOOGLE_KEY", "--env=PATH=/mine"),
    } <= set(process.arguments)
    wanted = {"TOKEN": "s3 cret", "MODE": "slow", "CUDA_VISIBLE_DEVICES": "1,0"}
    assert wanted.items() <= process.variables.items()
    assert "PATH" not in process.variables


@pytest.mark.parametrize(
    "wish", ["mounts: [/etc]", "mounts: [link]", "env: [HF_TOKEN]", "ports: ['0.0.0.0:80:80']"]
)
def test_what_a_spec_takes_from_outside_needs_consent_once(tmp_path, monkeypatch, wish):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))

    def project(run):
        files = {"p/gpurig.yaml": f"cuda: 10.2\npython: 3.10\nrun:\n  {run}"}
        return open_project(str(write_files(tmp_path, files) / "p"))

    require_consent(project("{mounts: [.], env: [A=1], ports: [80]}"), pytest.fail)
    (tmp_path / "p/link").symlink_to("/etc")
    with pytest.raises(BadInput, match="asks that"):
        require_consent(project(wish), lambda _: False)
    require_consent(project(wish), lambda _: True)
    require_consent(project(wish), pytest.fail)
    with pytest.raises(BadInput, match="OTHER"):
        require_consent(project("env: [OTHER]"), lambda _: False)


def test_help_opens_with_every_command_and_its_example_parses(tmp_path):
    assert {it.name.replace("_", "-") for it in TASKS} == set(USAGES)
    listed = gpurig().succeeded().stdout
    assert all(f"\n  {name} " in listed for name in USAGES)
    for name, usage in USAGES.items():
        ran = gpurig(name, "--help", *shlex.split(usage.example), cwd=tmp_path)
        assert f"gpurig {name} {usage.example}" in ran.succeeded().stdout


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("biuld-image", "mean build-image?"),
        ("run --mont a python", "mean --mount?"),
        ("check -- k80", "only flags"),
        ("check k80", "not know 'k80'"),
        ("run", "no command"),
    ],
)
def test_a_slip_is_explained(words, said):
    ran = gpurig(*words.split(), env=NO_ENGINE)
    assert (ran.status, said in ran.stderr) == (2, True), ran.stderr
