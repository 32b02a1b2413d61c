"""Which of a project's files reach the image, and as what."""

import os
import tempfile
import time
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpurig.findings import BadInput
from gpurig.image.tars import tar_chunks
from gpurig.lock.file import write_lock
from gpurig.lock.model import EXACT_FILES
from gpurig.lock.sources import tree
from gpurig.lock.sources.files import file_findings, local_inputs, project_entries
from gpurig.lock.sources.project import ProjectSources
from gpurig.lock.update import current_lock, prepare_store, update_lock, why_stale
from gpurig.progress import Progress
from gpurig.spec.local_paths import local_stamp
from gpurig.spec.project import open_project
from gpurig.spec.project_files import list_files
from gpurig.store.store import Store
from gpurig.store.trimming import trim_cache
from tests.support.projects import commit, git, write_files
from tests.support.running import default_lock

SPEC = "cuda: 10.2\npython: 3.10\nfiles: "
EXACT = default_lock().model_copy(update={"features": (EXACT_FILES,)})


def project_in(folder, listed="."):
    return open_project(str(write_files(folder, {"gpurig.yaml": SPEC + listed})))


def packed(project):
    entries = {it.path.removeprefix("source/"): it for it in project_entries(project)}
    return {path: it for path, it in entries.items() if path != "source" and "ignore" not in path}


def warnings(project):
    return [(it.code, it.problem) for it in file_findings(project, EXACT)]


@pytest.fixture
def top(tmp_path):
    (tmp_path / "top").mkdir()
    return tmp_path / "top"


def test_what_git_ignores_stays_out_wherever_the_rule_is(top):
    git(top, "init", "--quiet")
    secrets = ["secrets.yaml", "local.txt", "data/raw/people.csv", "Ann\u2019s\u3000notes"]
    rules = {".gitignore": "secrets.yaml", ".git/info/exclude": "local.txt"}
    rules |= {"svc/.gitignore": f"*.csv\n{secrets[3]}\n# caf".encode() + b"\xe9"}
    write_files(top, rules | {"svc/data/.gitignore": "!raw/"})
    write_files(top / "svc", dict.fromkeys([*secrets, "a.py"], ""))
    assert set(packed(project_in(top / "svc"))) == {"a.py"}


def test_what_git_sees_arrives(top):
    commit(top, {"forced.log": "", "gone.py": ""})
    commit(top / "vendor", {".gitignore": "*.py", "lib.c": "", "own.py": ""})
    write_files(top, {".gitignore": "*\n!*/\n!*.py", "pkg/model.py": "", "pkg/x.log": ""})
    (top / "gone.py").unlink()
    assert set(packed(project_in(top))) == {"forced.log", "pkg/model.py", "vendor/lib.c"}


def test_the_ignore_file_outranks_git_and_a_listed_path_outranks_both(top):
    rules = {".gitignore": "*.key\n*.pt\nbuild/", ".gpurigignore": "tracked\n!small.pt"}
    commit(
        top, rules | dict.fromkeys(["tracked", "small.pt", "big.pt", "build/a", "build/b.key"], "")
    )
    assert set(packed(project_in(top))) == {"small.pt"}
    assert set(packed(project_in(top, "[build, big.pt]"))) == {"build/a", "big.pt"}


def test_a_work_tree_that_git_cannot_read_is_named(top, monkeypatch):
    commit(top, {".gitignore": "key", "svc/key": "", "svc/a.py": ""})
    monkeypatch.setenv("PATH", "/nowhere")
    project = project_in(top / "svc")
    assert (set(packed(project)), warnings(project)[0][0]) == ({"a.py"}, "git-not-asked")


NAMES = st.sampled_from(["a", "b", "a.x", "b c", "é", "[a]"])
PARTS = st.sampled_from(
    ["a", "b", "*", "**", "*.x", "?", "[ab]", "[!a]", "b c", "é", "\\[a]", "a*"]
)
PATTERNS = st.builds(
    lambda start, parts, end: start + "/".join(parts) + end,
    st.sampled_from(["", "", "!", "/", "!/"]),
    st.lists(PARTS, min_size=1, max_size=3),
    st.sampled_from(["", "", "/", " "]),
)


@given(
    st.lists(st.lists(NAMES, min_size=1, max_size=3), max_size=12),
    st.dictionaries(st.sampled_from(["", "a/", "a/b/"]), st.lists(PATTERNS, max_size=4)),
)
@settings(max_examples=max(settings().max_examples // 10, 60))
def test_the_matcher_agrees_with_git(files, rules):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_files(folder, {f"{at}.gitignore": "\n".join(it) for at, it in rules.items()})
        for parts in sorted(files, key=len, reverse=True):
            if not folder.joinpath(*parts).exists():
                write_files(folder, {"/".join(parts): ""})
        without_git = list_files(folder, "", folder, ())
        git(folder, "init", "--quiet")
        assert without_git == list_files(folder, "", folder, ())


def test_files_arrive_with_their_bytes_modes_links_and_empty_folders(top):
    settings_ = "db: postgresql://db.example/app?sslmode=require\r\ntitle: Ann\u2019s\n".encode()
    files = {"src/environment.yaml": settings_, "src/run": "echo", "src/lib.py": "#!", "v1/a": ""}
    commit(top, files | {".gitignore": "out/", "elsewhere/b": ""})
    for folder in ("src/logs/today", "src/out"):
        (top / folder).mkdir(parents=True)
    (top / "src/run").chmod(0o700)
    (top / "current").symlink_to("v1")
    (top / "other").symlink_to("elsewhere")
    found = packed(project_in(top, "[v1, current, other, src]"))
    assert set(found) == {*files, "current", "other/b", "src/logs/today"}
    assert found["src/environment.yaml"].open().read() == settings_
    assert (found["src/run"].mode, found["src/lib.py"].mode) == (0o755, 0o644)
    assert (found["current"].target, found["src/logs/today"].kind) == ("v1", "dir")


def test_what_cannot_arrive_is_named(top):
    write_files(top, {"src/.wh.a": "", "src/.netrc": "", "data/x.csv": "", ".gitignore": "*.csv"})
    os.mkfifo(top / "src/pipe")
    said = warnings(project_in(top, "[src, data]"))
    assert {(code, problem.split()[0]) for code, problem in said} == {
        ("file-left-out", it) for it in ("src/.wh.a", "src/.netrc", "src/pipe", "data")
    }


@pytest.mark.parametrize("listed", ["[../x/cfg, x/cfg]", "[../x/cfg, x]", "[../y, y/a]"])
def test_two_files_cannot_have_one_place(top, listed):
    write_files(top, dict.fromkeys(["x/cfg", "y", "svc/x/cfg", "svc/y/a"], ""))
    with pytest.raises(BadInput, match="both need the place"):
        packed(project_in(top / "svc", listed))


def test_credentials_are_named_and_only_a_requirements_file_loses_them(top):
    files = {
        "id": "-----BEGIN RSA PRIVATE" + " KEY-----\nMIIEowIBAAKC\n",
        "a.py": "AKIA" + "A" * 16,
    }
    files |= {"db.ini": "postgres://me:s3cret@db/", "README": "https://user:password@host/"}
    write_files(top, files | {"r.txt": "-i https://me:hunter2@host/simple\nsix # Ann\u2019s"})
    project = project_in(top, ".\nrequirements: r.txt")
    said = " ".join(problem for code, problem in warnings(project) if code == "credential-in-file")
    assert [it for it in (*files, "r.txt") if f"{it} " in said] == ["id", "a.py", "db.ini", "r.txt"]
    tar = b"".join(tar_chunks(project_entries(project)))
    assert (b"s3cret" in tar, b"hunter2" in tar, "Ann\u2019s".encode() in tar) == (
        True,
        False,
        True,
    )


def test_a_clone_without_the_empty_folders_has_a_current_lock(lock, tmp_path):
    (write_files(tmp_path, {"src/a.py": ""}) / "src/logs").mkdir()
    locked = lock("files: src").lock
    (tmp_path / "src/logs").rmdir()
    store, project = Store(Progress(), offline=True), open_project(str(tmp_path))
    store.path(locked.files).unlink()
    prepare_store(project, current_lock(project, store, None, locked=True), store)
    assert (locked.empty_folders, store.path(locked.files).exists()) == (("src/logs",), True)
    (tmp_path / "src/more").mkdir()
    assert "these changed: files" in why_stale(project, locked)


def test_a_released_lock_keeps_its_files_and_says_how_they_differ(lock, tmp_path):
    commit(tmp_path / "src", {"a.py": "", "forced.log": ""})
    write_files(tmp_path / "src", {".git/info/exclude": "key", "key": "", ".gitignore": "*.log"})
    new, store = lock("files: src").lock, Store(Progress())
    project, old = open_project(str(tmp_path)), new.model_copy(update={"features": ()})
    pins = {"files": ProjectSources(project, store, lock=old).pin_files()}
    old = old.model_copy(update=pins | {"inputs": local_inputs(project, old)})
    write_lock(old, project.lock_path)
    store.path(old.files).unlink()
    built = prepare_store(project, current_lock(project, store, None), store)
    [warning] = built.findings
    assert (built.lock, store.path(old.files).exists()) == (old, True)
    assert "holds the ignored src/key; it lacks src/forced.log" in warning.problem
    sandbox = type("Sandbox", (), {"run_on_base": print, "describe": print})
    assert update_lock(project, store, sandbox, mend_files=True).lock == new


def test_an_unchanged_tree_is_not_read_and_any_change_is_seen(top, monkeypatch):
    commit(top, {"a.py": "1"})
    project, before = project_in(top), (top / "a.py").stat()
    while not (stamp := local_stamp(project)):
        time.sleep(0.02)
    first = local_inputs(project)
    with monkeypatch.context() as patch:
        patch.setattr(tree, "tar_sha256", lambda _: pytest.fail("the files were read"))
        assert local_inputs(project) == first
    (top / "a.py").write_text("2")
    os.utime(top / "a.py", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert local_stamp(project) != stamp
    assert local_inputs(project) != first


def test_superseded_copies_age_out_and_downloads_stay(lock, tmp_path, empty_cache):
    copies = []
    for text in ("1", "2"):
        write_files(tmp_path, {"src/a.py": text})
        locked = lock("files: src", "tree").lock
        copies.append(empty_cache / "store" / locked.files.sha256)
    for path in (copies[0], copies[0].with_suffix(".local")):
        os.utime(path, (0, 0))
    os.utime(wheel := empty_cache / "store" / locked.wheel("tree").sha256, (0, 0))
    trim_cache(1000, None, dry=False)
    assert [it.exists() for it in (*copies, wheel)] == [False, True, True]
