"""The maintenance task that holds drivers.toml to the package indexes."""

import pytest

from gpurig.compat.drivers import driver_offers, driver_systems
from maintenance.drivers import faults_of, index_addresses, parse_index

UTILS = "Package: nvidia-utils-{0}\nVersion: {1}\nDepends: libc6 (>= 2), {2}\n\n"
OFFER = {"branch": 470, "proprietary": ["nvidia-utils-470"]}


@pytest.mark.parametrize(
    ("listed", "faults"),
    [
        ([(470, "470.256.02-1", "nvidia-utils-535 | a"), (535, "535.1-1", "a")], []),
        ([(535, "535.1-1", "a")], ["nvidia-utils-470 is not in the index"]),
        (
            [(470, "470.256.02-1", "a"), (470, "535.309.01-1", "a")],
            ["nvidia-utils-470 brings nvidia-utils-470 of branch 535"],
        ),
        (
            [(470, "470.256.02-2", "nvidia-utils-535 (>= 1)"), (535, "535.1-1", "a")],
            ["nvidia-utils-470 brings nvidia-utils-535 of branch 535"],
        ),
    ],
    ids=["right", "absent", "moved-on", "transitional"],
)
def test_offer_against_an_index(listed, faults):
    assert list(faults_of(OFFER, parse_index(UTILS.format(*it) for it in listed))) == faults


def test_pinned_branch_need_not_be_the_newest():
    pin = "Package: pin\nVersion: 1\n"
    versions = [UTILS.format(470, it, "a") for it in ("470.1-1", "535.1-1")]
    assert not list(faults_of(OFFER | {"pinning": "pin"}, parse_index([pin, *versions])))
    assert list(faults_of(OFFER | {"pinning": "pin"}, parse_index([pin, versions[1]])))


def test_only_named_mirrors_are_read(monkeypatch):
    for name in ("UBUNTU_MIRROR", "NVIDIA_REPOSITORIES"):
        monkeypatch.delenv(name, raising=False)
    for name in ("GPURIG_DEBIAN_MIRROR", "GPURIG_DEBIAN_SECURITY_MIRROR"):
        monkeypatch.setenv(name, "file:///debian")
    for system in driver_systems():
        for offer in driver_offers(system):
            is_debians = system.startswith("debian") and "repository" not in offer
            assert len(index_addresses(system, offer)) == 4 * is_debians
