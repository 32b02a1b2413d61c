"""The default spec on Debian 11 and 13, for which the `hosts` area has no time."""

from functools import partial

import pytest

from tests.support.hosts import bare_host, debian_11_image, host_image
from tests.support.real_spec import assert_default_spec_installs

TO_DEBIAN_13 = """
sed -i s/bookworm/trixie/ /etc/apt/sources.list
apt-get -qq update
apt-get -qq -o Dpkg::Options::=--force-confold dist-upgrade
"""
IMAGES = {11: debian_11_image, 13: partial(host_image, script=TO_DEBIAN_13)}


@pytest.mark.parametrize("release", IMAGES, ids="debian-{}".format)
def test_default_spec(engine, tmp_path, release):
    with IMAGES[release](engine) as image, bare_host(engine, tmp_path, image) as host:
        assert_default_spec_installs(host, release)
