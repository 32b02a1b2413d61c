"""A framework that has no test file here is checked by running its script on the CPU."""

from pathlib import Path

import pytest

from gpurig.frameworks import FRAMEWORKS
from gpurig.target.prober import Prober
from gpurig.verify.gpu import framework_checks

WITHOUT_TEST_FILE = [
    pytest.param(it, id=it.name, marks=pytest.mark.needs(it.package.distribution))
    for it in FRAMEWORKS
    if not Path(__file__).with_name(f"test_{it.name}.py").exists()
]


@pytest.mark.parametrize("framework", WITHOUT_TEST_FILE)
@pytest.mark.needs_lock(that=lambda lock: bool(WITHOUT_TEST_FILE))
def test_framework_computes_on_the_cpu(target, layout, framework):
    results = framework_checks(Prober(target, f"{layout.prefix}/bin/python"), "cpu")
    failed = {
        name: results[name] for name in framework.script.checks if "detail" not in results[name]
    }
    assert not failed, "; ".join(f"{name}: {it.get('error') or it}" for name, it in failed.items())
