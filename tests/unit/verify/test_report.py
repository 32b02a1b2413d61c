from xml.etree import ElementTree

from gpurig.findings import Finding
from gpurig.verify.junit import add_errors
from gpurig.verify.report import Check, Report


def check(outcome, uses_gpu=False):
    return Check("name", outcome, "why", "code", uses_gpu)


def codes(report):
    return [(finding.code, finding.severity) for finding in report.findings]


def test_no_gpu_check_at_all_is_not_a_pass():
    report = Report([check("passed")])
    assert (report.gpu, codes(report)) == ("not-run", [("gpu-not-run", "warning")])
    assert codes(Report(report.checks, require_gpu=True)) == [("gpu-not-run", "error")]


def test_one_skipped_gpu_check_is_not_a_pass():
    assert (
        Report([check("passed", uses_gpu=True), check("skipped", uses_gpu=True)]).gpu == "not-run"
    )


def test_any_other_skip_is_told():
    report = Report([check("skipped"), check("passed", uses_gpu=True)])
    assert (report.gpu, codes(report)) == ("passed", [("check-skipped", "warning")])


def test_an_error_that_is_no_checks_fails_the_junit_file(tmp_path):
    (junit := tmp_path / "a.xml").write_text('<testsuites><testsuite tests="2"/></testsuites>')
    findings = [Finding("gpu-not-run", it, "No\x1b <GPU>", "Get one") for it in ("error", "note")]
    add_errors(junit, findings)
    [suite] = ElementTree.parse(junit).getroot()
    assert (suite.get("tests"), suite.get("failures")) == ("3", "1")
    assert suite.find("testcase/failure").get("message") == "No  <GPU>"
