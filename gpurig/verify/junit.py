"""Adds to pytest's JUnit file the errors that are judged after the suite has run."""

from collections.abc import Sequence
from pathlib import Path
from xml.etree import ElementTree

from gpurig.findings import Finding
from gpurig.store.cache import atomic_write


def add_errors(junit: Path, findings: Sequence[Finding]) -> None:
    """Add a failed test case for each error, so that a failed command never has a clean report."""
    tree = ElementTree.parse(junit)
    [suite] = tree.iter("testsuite")
    for finding in (it for it in findings if it.severity == "error"):
        case = ElementTree.SubElement(suite, "testcase", classname="findings", name=finding.code)
        # XML cannot hold control characters.
        problem = "".join(it if it.isprintable() or it == "\n" else " " for it in finding.problem)
        ElementTree.SubElement(case, "failure", message=problem).text = finding.remedy
        for count in ("tests", "failures"):
            suite.set(count, str(int(suite.get(count, 0)) + 1))
    with atomic_write(junit) as file:
        tree.write(file, "utf-8", xml_declaration=True)
