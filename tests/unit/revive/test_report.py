"""The Changed lines of revive's last screen."""

from gpurig.revive.plan import PackagePlan
from gpurig.revive.report import what_changed
from gpurig.spec.requirement_lines import Line


def test_a_move_is_said_once_however_its_lines_are_worded():
    plan = PackagePlan([], [])
    for specifier in ("==1.4.0", ">=1.0,<1.5"):
        plan.warn_of_move(Line(name="torch", specifier=specifier), "1.9.1")
    plan.change(Line(name="numpy", specifier="==1.9"), "it has no wheel", specifier=">=1.15,<2")
    plan.change(Line(name="numpy", specifier="==1.9"), "it becomes too old", specifier=">=1.15,<2")
    assert what_changed(plan.findings) == [
        "torch==1.4.0 becomes 1.9.1",
        "numpy==1.9 becomes numpy>=1.15,<2: it has no wheel",
    ]


def test_a_drop_is_said_unless_it_is_quiet():
    plan = PackagePlan([], [])
    plan.drop(Line(name="apex"), "PyPI's is another project")
    plan.drop(Line(name="pywin32"), "it is for Windows", quietly=True)
    assert what_changed(plan.findings) == ["apex is dropped: PyPI's is another project"]
