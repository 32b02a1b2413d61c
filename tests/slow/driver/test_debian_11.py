"""The real 470 driver in a container of Debian 11, whose DKMS signs nothing by itself."""

import pytest

from tests.support.hosts import bare_host, debian_11_image
from tests.support.provisioning import SPEC

# A container has no firmware, so the program that reads its variable answers for it.
SECURE_BOOT = """
install /dev/stdin /usr/sbin/od <<'END'
#!/bin/sh
case $* in *SecureBoot*) echo 1 ;; *) exec /usr/bin/od "$@" ;; esac
END
"""
MODULE = "/lib/modules/*/updates/dkms/nvidia-tesla-470.ko"
SETTINGS = "cat /etc/apt/sources.list; find /etc /opt /var/lib -name '*gpurig*'; apt-mark showhold"


@pytest.fixture
def host(engine, tmp_path):
    with debian_11_image(engine, SECURE_BOOT) as image, bare_host(engine, tmp_path, image) as bare:
        yield bare


def test_k80_gets_a_signed_470_until_it_is_removed(host, tiny):
    tiny.edit(SPEC.replace("apt: small", ""))
    before = host.run(SETTINGS)
    assert tiny.changes(host, "--gpu", "k80", driver=True)
    assert host.run(f"modinfo -F version {MODULE}").startswith("470.")
    assert host.run(f"modinfo -F signer {MODULE}") == "DKMS module signing key\n"
    assert "libcuda.so.470." in host.run("readlink -f /usr/lib/x86_64-linux-gnu/libcuda.so.1")
    assert tiny.changes(host, "--gpu", "k80", driver=True) == 0

    assert tiny.changes(host, "--remove", "--remove-driver", "--remove-packages", driver=True)
    assert host.run(SETTINGS) == before
    assert host.run("dpkg --get-selections | grep -E 'nvidia|dkms' || :") == ""
