"""Values arrive as written, while look-alike spaces and quotes still work as syntax."""

import pytest
from hypothesis import given, seed
from hypothesis import strategies as st

from gpurig.findings import BadInput
from gpurig.lock.file import write_lock
from gpurig.lock.sources.files import local_inputs, project_entries
from gpurig.lock.sources.project import ProjectSources
from gpurig.lock.update import LockResult, current_lock, prepare_store, why_stale
from gpurig.progress import Progress
from gpurig.spec.load import parse_spec
from gpurig.spec.model import render
from gpurig.spec.project import open_project
from gpurig.spec.requirements import read_requirements
from gpurig.spec.text import normalizing_whole_files
from gpurig.store.store import Store
from tests.support.projects import write_files
from tests.support.running import default_lock

MINIMAL = "cuda: 10.2\npython: 3.10\n"
OPEN, CLOSE, APOSTROPHE, NO_BREAK, WIDE = "\u201c\u201d\u2019\u00a0\u3000"
ODD = f"{OPEN}{CLOSE}\u2018{APOSTROPHE}{NO_BREAK}{WIDE}\t\u200b\ufeff\u2028\u2029\u0085"
NOTES = f"Ann{APOSTROPHE}s{WIDE}notes.txt"


def parse(text):
    return parse_spec(text.encode(), "my.yaml")


@seed(15)
@given(st.text(ODD + "ab :#'\"", max_size=12), st.sampled_from("'\""))
def test_quoted_values_and_blocks_arrive_unchanged(middle, quote):
    value = f"x{middle}"
    escaped = value.replace(quote, "''" if quote == "'" else '\\"')
    written = quote + escaped + quote
    spec = parse(
        f"{MINIMAL}env:\n  A: {written}\nfiles:\n  - {written}\ntests: {written}\n"
        f"steps:\n  - name: a\n    run: |\n      {value}\n      \t{value}\n"
    )
    assert (spec.env, spec.files, spec.tests) == ((f"A={value}",), (value,), (value,))
    assert spec.steps[0].run == (f"{value}\n\t{value}",)
    assert parse(render(spec.as_data())) == spec


@seed(15)
@given(st.text(ODD + "ab ", max_size=12))
def test_unquoted_values_arrive_unchanged(middle):
    value = f"x{middle}y"
    spec = parse(f"{MINIMAL}env: {{A: {value}}}\ntests:\n- {value}\ndotfiles: {value}\n")
    assert (spec.env, spec.tests, spec.dotfiles) == ((f"A={value}",), (value,), value)


@pytest.mark.parametrize(
    ("written", "value"),
    [
        (f"{OPEN}hello{CLOSE}", f"{OPEN}hello{CLOSE}"),
        (f"{OPEN}a{CLOSE}, {OPEN}b{CLOSE}", f"{OPEN}a{CLOSE}, {OPEN}b{CLOSE}"),
        (f"{OPEN}key: value{CLOSE}", "key: value"),
    ],
)
def test_curly_quotes_round_a_variable_are_text_unless_yaml_needs_them(written, value):
    assert parse(f"{MINIMAL}env:\n  A: {written}\n").env == (f"A={value}",)


CLEAN = """\
cuda: "10.2"
python: '3.10'
torch: "1.12.1+cu102"
pip: ["numpy>=1.20, <2", 'ray[tune]']
files: ["my src"]
steps:
  - name: "a"
    pip:
      - six; python_version < "3.9"
    run: ["make", "ls"]
"""


@pytest.mark.parametrize(
    "changes",
    [
        {' "': f" {OPEN}", '["': f"[{OPEN}", '"': CLOSE, "'": APOSTROPHE},
        {'"\n': f"{CLOSE}\n"},
        {'", "': f"{CLOSE}, {OPEN}"},
        {"  ": NO_BREAK * 2, ": ": f":{WIDE}", "- ": f"-{NO_BREAK}"},
        {": ": ":\t", ", <": ",\t<", "\n": "\t# note\n"},
        {"\n": "\u200b\n\ufeff", "10.2": "10\u200b.2"},
        {"cuda: ": "cuda:", "python: ": "python:", "files: ": "files:"},
        {"cuda": f"{NO_BREAK}cuda", "\n": f"\n{NO_BREAK}"},
    ],
    ids=["quotes", "closing", "inner", "spaces", "tabs", "zero-width", "colon", "margin"],
)
def test_look_alikes_work_as_syntax(changes):
    text = CLEAN
    for old, new in changes.items():
        text = text.replace(old, new)
    assert parse(text) == parse(CLEAN)


def test_requirements_keep_their_paths_and_normalize_the_rest(tmp_path):
    folder = f"Ann{APOSTROPHE}s{WIDE}code"
    lines = f"-r{NO_BREAK}{OPEN}{NOTES}{CLOSE}\n./{folder}; os_name == {OPEN}posix{CLOSE}\n"
    files = {"r.txt": lines, NOTES: f"six{NO_BREAK}==\u200b1.0", f"{folder}/setup.py": ""}
    found = read_requirements([write_files(tmp_path, files) / "r.txt"], tmp_path)
    assert [(it.request, it.path) for it in found.lines] == [
        ("six==1.0", None),
        ('; os_name == "posix"', tmp_path / folder),
    ]


def test_ignore_patterns_match_as_written(tmp_path):
    files = {"gpurig.yaml": MINIMAL + "files: .", ".gitignore": NOTES, NOTES: ""}
    project = open_project(str(write_files(tmp_path, files | {"Ann's notes.txt": ""})))
    paths = {it.path for it in project_entries(project)}
    assert paths == {"source", "source/.gitignore", "source/Ann's notes.txt"}


@pytest.mark.parametrize(
    ("keys", "ignored"), [(f"env: {{A: Ann{APOSTROPHE}s, B: 'x '}}", ""), ("", NOTES)]
)
def test_lock_of_altered_text_builds_only_where_relocking_is_forbidden(tmp_path, keys, ignored):
    files = {"gpurig.yaml": f"{MINIMAL}files: .\n{keys}", ".gitignore": ignored, NOTES: ""}
    folder, store = write_files(tmp_path / "project", files), Store(Progress(), offline=True)
    with normalizing_whole_files():
        altered = open_project(str(folder))
        pins = {
            "files": ProjectSources(altered, store, lock=default_lock()).pin_files(),
            "inputs": local_inputs(altered, default_lock()),
        }
    pins |= {"spec": altered.spec.as_data(), "spec_sha256": altered.spec.sha256}
    lock = default_lock().model_copy(update=pins)
    write_lock(lock, altered.lock_path)
    store.path(lock.files).unlink()

    project = open_project(str(folder))
    assert why_stale(project, lock)
    current = current_lock(project, store, None, locked=True)
    for result in (current, prepare_store(project, LockResult(lock, []), store)):
        assert (result.lock, [it.code for it in result.findings]) == (lock, ["lock-text-altered"])
    assert store.path(lock.files).exists()

    (folder / "new.py").touch()
    with pytest.raises(BadInput) as raised:
        current_lock(project, store, None, locked=True)
    assert raised.value.findings[0].code == "stale-lock"


@pytest.mark.parametrize(
    "keys", ["tests:\n  - ! test -f key", "steps: [{name: a, run: !x y}]", "env:\n  A: !secret b"]
)
def test_a_tag_is_never_dropped(keys):
    with pytest.raises(BadInput, match="for a tag"):
        parse(MINIMAL + keys)
    assert parse(MINIMAL + "tests: ['! false', !!str true]").tests == ("! false", "true")
