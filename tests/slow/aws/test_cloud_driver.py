"""The real driver of a p2 instance, built by DKMS for Debian's cloud kernel."""

import pytest

from tests.support.hosts import bare_host, host_image
from tests.support.provisioning import READY, SPEC


@pytest.fixture
def host(engine, tmp_path):
    with host_image(engine, READY) as image, bare_host(engine, tmp_path, image) as running:
        yield running


def test_real_470_builds_for_the_cloud_kernel(host, tiny):
    tiny.edit(SPEC.replace("apt: small", ""))
    ran = tiny.run(host, "--gpu", "p2.xlarge", driver=True).succeeded()
    assert "reboot-needed" in [finding["code"] for finding in ran.json["findings"]]
    built = host.run("dkms status")
    assert all(part in built for part in ("470/470.", "cloud-amd64", "installed")), built
    assert "nvidia-tesla-470-kernel-dkms" in host.run("apt-mark showhold")
    assert "2505,875" in host.run("cat /etc/systemd/system/gpurig-gpus.service")
    assert "libcuda.so.1" in host.run("grep nouveau /etc/modprobe.d/gpurig*; ldconfig -p")
    assert tiny.changes(host, "--gpu", "p2.xlarge", driver=True) == 0
