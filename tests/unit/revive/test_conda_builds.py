"""How the packages that come with conda-forge's torch replace the project's own pins."""

from gpurig.revive import conda_builds
from gpurig.revive.plan import PackagePlan
from gpurig.spec.load import parse_spec
from gpurig.spec.requirement_lines import parse_line


def test_pin_that_conda_cannot_meet_is_passed_over_even_if_it_was_replaced(tmp_path, monkeypatch):
    monkeypatch.setattr(conda_builds, "_lowest_versions", lambda *_: {"numpy": "1.18.5"})
    spec = parse_spec(b"cuda: 11.2\npython: 3.7\ntorch: 1.9.1+conda", "gpurig.yaml", tmp_path)
    plan = PackagePlan([parse_line("numpy==1.13.3", [])], [])
    plan.add(parse_line("numpy>=1.14.5", []), "the first release with a wheel")
    conda_builds.share_with_conda(plan, spec, {"numpy": "1.14.5"})
    assert (list(plan.conda), list(plan.without), plan.pip) == (["numpy=1.18.5"], ["numpy"], {})
