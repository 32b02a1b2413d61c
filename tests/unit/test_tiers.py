"""`invoke test` chooses the right tests for each tier."""

import pytest

from tests.support.running import CHECKOUT, INVOKE, gpurig

AREAS = "aws, daily, driver, engines, extensions, faults, frameworks, hosts, revive, toolkits"


def dry_run(flags):
    return gpurig("--dry", "test", *flags.split(), program=INVOKE, cwd=CHECKOUT)


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("--quick", {"tests/unit", "--quick"}),
        *((f"--slow {area}", {f"tests/slow/{area}"}) for area in AREAS.split(", ")),
        ("--slow", {"tests/slow"}),
        ("--slow --require-gpu", {"tests/slow", "--require-gpu"}),
    ],
)
def test_tier(flags, expected):
    assert expected <= set(dry_run(flags).succeeded().stdout.split())


@pytest.mark.parametrize(("flags", "message"), [("--slow host", AREAS), ("--quick --slow", "one")])
def test_bad_choice(flags, message):
    ran = dry_run(flags)
    assert (ran.status, ran.stdout, message in ran.stderr) == (2, "", True)


def test_every_slow_test_is_in_an_area():
    assert list(CHECKOUT.glob("tests/slow/test_*.py")) == []
