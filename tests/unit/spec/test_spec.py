import codecs

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpurig import shipped
from gpurig.findings import BadInput
from gpurig.spec.load import load_spec, parse_spec
from gpurig.spec.locate import locate_spec
from gpurig.spec.model import Spec, render

CLEAN = """\
gpus: [k80, t4]
cuda: "10.0"
python: "3.10"
torch: 1.12.1
apt: [git, vim]
pip: [onnx, "numpy>=1.20,<2"]
"""
EXPECTED = Spec(
    gpus=("k80", "t4"),
    cuda="10.0",
    python="3.10",
    torch="1.12.1",
    apt=("git", "vim"),
    pip=("numpy<2,>=1.20", "onnx"),
)
MINIMAL = "cuda: 10.2\npython: 3.10\n"


def parse(text):
    return parse_spec(text if isinstance(text, bytes) else text.encode(), "my.yaml")


def errors(text):
    with pytest.raises(BadInput) as raised:
        parse(text)
    return raised.value.findings


@pytest.mark.parametrize(
    "typed",
    [
        pytest.param(text, id=name)
        for name, text in {
            "clean": CLEAN,
            "unquoted": CLEAN.replace('"', ""),
            "bom": codecs.BOM_UTF8 + CLEAN.encode(),
            "crlf": CLEAN.replace("\n", "\r\n"),
            "cr": CLEAN.replace("\n", "\r"),
            "utf-16": CLEAN.encode("utf-16"),
            "utf-16-no-bom": CLEAN.encode("utf-16-le"),
            "cp1252-comment": ("# Müller\u2019s spec\n" + CLEAN).encode("cp1252"),
            "no-final-newline": CLEAN.rstrip(),
            "document-markers": f"---\n{CLEAN}...\n",
            "trailing-marker": f"{CLEAN}---\n",
            "indented": "".join(f"    {line}\n" for line in CLEAN.splitlines()),
            "non-breaking-spaces": CLEAN.replace(": ", ":\u00a0"),
            "curly-quotes": CLEAN.replace('"10.0"', "\u201c10.0\u201d"),
            "no-space-after-colon": CLEAN.replace(": ", ":"),
            "tabs-within-lines": CLEAN.replace(": ", ":\t").replace("\n", "\t# note\n\t\n"),
            "capital-keys": CLEAN.replace("cuda", "CUDA").replace("python", "Python"),
            "card-names": CLEAN.replace("k80, t4", "Tesla K80, NVIDIA T4"),
            "instance-types": CLEAN.replace("k80, t4", "g4dn.xlarge, K80, p2.8xlarge"),
            "no-brackets": CLEAN.replace("[", "").replace("]", "").replace('"', ""),
            "spaces-between-packages": CLEAN.replace("[git, vim]", "vim git"),
            "block-list": CLEAN.replace(" [git, vim]", "\n- Vim\n-\n- git\n- git"),
            "torch-as-pip-writes-it": CLEAN.replace("1.12.1", "==1.12.1+cu100"),
            "defaults": CLEAN + "format: 1\ntoolkit: conda\ntvm: None\ndotfiles:\ntorchvision: ~\n",
            "package-case": CLEAN.replace("onnx", "ONNX").replace(">=1.20,<2", " >= 1.20, < 2"),
        }.items()
    ],
)
def test_spec_as_people_type_it(typed):
    assert parse(typed) == EXPECTED


def test_one_name_where_a_list_is_expected():
    spec = parse(MINIMAL + "gpus: Tesla K80\napt: git\npip: ray[tune,serve]>=1\n")
    assert (spec.gpus, spec.apt, spec.pip) == (("k80",), ("git",), ("ray[serve,tune]>=1",))


def test_hash_is_fixed_across_releases():
    # Locks hold it, so a change would outdate every one of them.
    assert (
        parse(MINIMAL).sha256 == "381c14bac38549af392b9221f3d5c38b0ea0ca3e10df7b1abad27c957d8db2ec"
    )


def test_all_errors_come_at_once_with_line_and_suggestion():
    found = errors(
        "gpu: k80\ncuda: 10,2\npython: 3.1\ntorch: 1.12.1\ntorch: 1.11.0\n"
        "apt:\n\t- git\npytorch: 1\ngpus:\n  - t4\n  - k800\n"
    )
    assert [(it.file, it.line, it.code, it.remedy.split(" Any")[0]) for it in found] == [
        ("my.yaml", 1, "spec-unknown-key", "Did you mean gpus?"),
        ("my.yaml", 2, "spec-bad-value", "Write it like 10.2."),
        ("my.yaml", 3, "spec-bad-value", "Write 3.10."),
        ("my.yaml", 5, "spec-repeated-key", "Keep one, or merge the two."),
        ("my.yaml", 7, "spec-tab", "Use spaces."),
        ("my.yaml", 8, "spec-unknown-key", "Did you mean torch?"),
        ("my.yaml", 11, "spec-bad-value", "Did you mean k80?"),
    ]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("apt: ['git;reboot']", "not the name of a Debian package"),
        ("apt: ['$(id)']", "not the name of a Debian package"),
        ("apt: [--allow-unauthenticated]", "not the name of a Debian package"),
        ("apt: [bash-]", "not the name of a Debian package"),
        ("apt: ['~i']", "not the name of a Debian package"),
        ("pip: ['--index-url=http://127.0.0.1']", "not a pip requirement"),
        ("pip: ['-e .']", "not a pip requirement"),
        ("pip: ['x @ file:///x.whl']", "given by an address"),
        ("pip: [tvm]", "not published by Apache"),
        ("pip: [tlcpack-cu102]", "not published by Apache"),
        ("pip: [torch==2.0]", "would not be checked"),
        ("pip: [{onnx: 1}]", "a mapping does not belong"),
        ("torch: [1.12.1]", "a list does not belong"),
        ("torch: latest", "not a version"),
        ("torch: 1.12.1+cu113", "for CUDA 11.3"),
        ("torchvision: 0.13.1", "but torch is not"),
        ("format: 2", "reads spec format 1"),
        ("security_updates: maybe", "neither true nor false"),
        ("apt: [git\npip: [onnx]", "not valid YAML"),
        ("apt: *git", "names no anchor"),
        ("apt: g\x01t", "control character"),
    ],
)
def test_bad_line_is_named(line, cause):
    [finding] = errors(MINIMAL + line + "\n")
    assert (finding.line, cause in finding.problem) == (3, True), finding


@pytest.mark.parametrize("text", ["", "# nothing\n", "- cuda\n", "just words"])
def test_file_that_is_no_spec(text):
    assert "key: value" in errors(text)[0].problem


def test_missing_keys_and_second_document():
    assert [it.problem for it in errors("apt: git")] == ["cuda is not set.", "python is not set."]
    assert errors(f"{MINIMAL}---\napt: git\n")[0].line == 4


BOMB = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(30))


@pytest.mark.parametrize(
    "text",
    [
        MINIMAL + "#" * 1_000_000,
        BOMB,
        f"a: &a {'x' * 500_000}\napt: [*a, *a, *a]",
        "apt: " + "[" * 500_000,
        "\t- x\n" * 100_000,
        MINIMAL + "apt: " + "ab " * 300_000,
    ],
    ids=["size", "alias-bomb", "long-aliases", "depth", "errors", "items"],
)
def test_input_past_a_limit_is_refused(text):
    assert "spec-limit" in {finding.code for finding in errors(text)}


PIECES = ["cuda", "python", "pip", "gpus", ": ", "\n", "- ", "[", "]", "{", "&a ", "*a", "3.10"]
PIECES += ["\t", "'", ",", "? ", "!!int ", "|", "---", "<2", "%", " "]


@given(st.binary() | st.lists(st.sampled_from(PIECES)).map("".join))
def test_any_file_gives_a_spec_or_findings(text):
    try:
        assert parse(text).cuda
    except BadInput as error:
        findings = error.findings
        assert all(it.file == "my.yaml" and it.remedy for it in findings)


def test_rendered_spec_reads_back_the_same():
    marked = parse(MINIMAL + "security_updates: yes\npip: a; python_version in '3.9,3.10'\n")
    assert marked.pip == ('a; python_version in "3.9,3.10"',)
    for spec in (EXPECTED, marked, load_spec(shipped.DEFAULT_SPEC)):
        assert parse(render(spec.as_data())) == spec


def test_locating_a_spec(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert locate_spec(None) == locate_spec("cuda10.2") == shipped.DEFAULT_SPEC
    (tmp_path / "gpurig.yaml").touch()
    assert locate_spec(None).resolve() == locate_spec(str(tmp_path)) == tmp_path / "gpurig.yaml"
    with pytest.raises(BadInput) as raised:
        locate_spec("cuda102")
    assert raised.value.findings[0].remedy == "Did you mean cuda10.2?"
