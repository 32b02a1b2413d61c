"""Provisions a tiny spec on test hosts."""

from dataclasses import dataclass
from pathlib import Path

from tests.support.running import gpurig

SPEC = "gpus: k80\ncuda: 10.2\npython: 3.10\napt: small\npip: tree\ndotfiles: dots\n"
SITE = "/opt/gpurig/lib/python3.10/site-packages"
# A script that gives a host what provisioning would otherwise install first.
READY = "apt-get -qq update; apt-get -qq install --no-install-recommends python3 python3-apt cron\n"


def with_tiny_archive(mirrors):
    """A script that lets a host install the tiny Debian packages."""
    source = f"deb [trusted=yes] {mirrors.server.url}/debian bookworm main"
    return f"echo '{source}' >/etc/apt/sources.list.d/tiny.list\n"


@dataclass
class Provisioner:
    project: Path
    env: dict

    def edit(self, text):
        (self.project / "gpurig.yaml").write_text(text)

    def run(self, host, *flags, target=None, driver=False, **options):
        """The tiny Python does not run on a host, so it cannot be verified."""
        flags = [*(target or host.flags), "--no-verify", *["--no-driver"] * (not driver), *flags]
        env = self.env | host.env
        return gpurig("provision", "--json", *flags, cwd=self.project, env=env, **options)

    def changes(self, host, *flags, **options):
        [outcome] = self.run(host, *flags, **options).succeeded().json["hosts"]
        return outcome["changed"]
