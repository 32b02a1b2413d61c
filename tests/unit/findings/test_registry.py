import subprocess
import sys
from fnmatch import filter as matching
from textwrap import dedent

import pytest

from gpurig.findings import BadInput, Finding
from gpurig.findings.registry import SOURCES, registry
from maintenance import findings as findings_page
from tests.support.finding_codes import codes_in
from tests.support.running import CHECKOUT


@pytest.fixture(scope="module")
def given():
    return codes_in(CHECKOUT / "gpurig", CHECKOUT / "ansible", CHECKOUT / "tests/verify")


def unregistered(codes):
    return {code: places for code, places in codes.items() if not matching(registry(), code)}


def test_every_code_in_the_source_is_registered(given):
    assert unregistered(given) == {}, "add these to gpurig/findings/codes.toml"


def test_every_registered_code_is_given(given):
    used = {code for pattern in given for code in matching(registry(), pattern)}
    assert set(registry()) - used == set(), "remove these from gpurig/findings/codes.toml"


def test_entries_are_complete():
    for code, entry in registry().items():
        assert entry.meaning.endswith("."), code
        assert ". " not in entry.meaning, f"{code}: put further sentences under details"
        assert entry.given_by, code
        assert entry.remedy or not entry.how_to_tell, code
    assert {source for entry in registry().values() for source in entry.given_by} == set(SOURCES)


def test_reference_page_is_current():
    assert findings_page.PAGE.read_text() == findings_page.page(), "run `invoke tables --offline`"


LIBRARY = """
    class Finding:
        code: str
        severity: str

    class Failure(Exception):
        @classmethod
        def because(cls, label, problem):
            return cls(Finding(label, "error"))

    class Problems:
        def add(self, line, label):
            self.found.append(Finding(label, "error"))

    SHARED = "made-up"
"""
WAYS_TO_GIVE_A_CODE = {
    "constructor.py": 'Finding("made-up", "error")',
    "keyword.py": 'replace(finding, code="made-up")',
    "alias.py": 'from library import Finding as Fault\nFault("made-up", "error")',
    "method.py": 'raise library.Failure.because("made-up", "It broke.")',
    "second_parameter.py": 'problems.add(3, "made-up")\nnames.add("not-a-code")',
    "imported_constant.py": 'from library import SHARED\nFinding(SHARED, "error")',
    "qualified_constant.py": 'Finding(library.SHARED, "error")',
    "helper.py": """
        def complain(text, label):
            return Failure.because(label, text)
        complain("not-a-code", label="made-up")
    """,
    "default.py": 'def complain(label="made-up"):\n    return Finding(label, "error")',
    "variable.py": """
        def judge(card):
            label = "gpu-too-old" if card.is_old else "made-up"
            return Finding(label, "error")
    """,
    "returned.py": 'def choose():\n    return "made-up"\nFinding(choose(), "error")',
    "lookup.py": 'BY_STATUS = {1: "made-up"}\nFinding(BY_STATUS.get(status, "no-gpu"), "error")',
    "table.py": """
        ROWS = [("not-a-code", "made-up")]
        for pattern, label in ROWS:
            Finding(label, "error")
    """,
    "exception.py": """
        try:
            raise Refusal("made-up", "It broke.")
        except Refusal as refusal:
            label, problem = refusal.args
            result = {"code": label, "problem": problem}
    """,
    "plugin.py": 'result = {"code": "made-up", "severity": "note"}',
    "test_marker.py": '@pytest.mark.finding("made-up")\ndef test_it(): ...',
    "tasks.yml": "- gpurig_report:\n    findings:\n      - code: made-up",
    "messages.toml": '[[message]]\ncauses = "no-gpu made-up"',
}


def scan(folder, name, source):
    (folder / "new/package").mkdir(parents=True)
    (folder / "library.py").write_text(dedent(LIBRARY))
    (folder / "new/package" / name).write_text(dedent(source))
    return codes_in(folder)


@pytest.mark.parametrize("name", WAYS_TO_GIVE_A_CODE)
def test_the_scan_catches_an_unregistered_code(tmp_path, name):
    assert list(unregistered(scan(tmp_path, name, WAYS_TO_GIVE_A_CODE[name]))) == ["made-up"]


def test_an_f_string_must_match_a_registered_code(tmp_path):
    source = 'Finding(f"trial-{status}", "error")\nFinding(f"{name}-exploded", "error")'
    assert unregistered(scan(tmp_path, "cases.py", source)) == {
        "*-exploded": [f"{tmp_path}/new/package/cases.py:2"]
    }


def test_another_program_may_use_codes_of_its_own():
    assert Finding("made-up", "note", "It is odd.", "Look.").as_json()["code"] == "made-up"
    assert BadInput.of("made-up", "It is odd.", "Look.").findings[0].code == "made-up"


def test_check_does_not_load_the_registry():
    flags = ["check", "--gpu", "rtx3090", "--torch", "1.8.0"]
    program = "from gpurig.cli.program import main; main()"
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-c", program, *flags],
        cwd=CHECKOUT,
        capture_output=True,
        text=True,
    )
    assert "[gpu-too-new]" in done.stdout + done.stderr
    assert "gpurig.findings\n" in done.stderr
    assert "gpurig.findings.registry" not in done.stderr
