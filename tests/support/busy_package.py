"""A Debian package whose script changes files in every way that a layer has to notice."""

import hashlib
import io

from gpurig.layers.debian import apt_entries
from gpurig.lock.model import Deb
from gpurig.progress import Progress
from gpurig.store.cache import scratch
from gpurig.store.store import Store
from tests.support.debian_repo import deb_bytes

ODD_NAMES = ["-a b", "new\nline", "back\\tslash"]
_POSTINST = f"""
printf X | dd of=/etc/issue conv=notrunc && touch --reference=/etc/debian_version /etc/issue
chmod 711 /srv
chown 7:8 /usr/bin/yes
ln /usr/bin/tac /usr/bin/tac2
rm -r /usr/share/common-licenses /usr/share/pixmaps && echo file >/usr/share/pixmaps
mv /usr/share/base-files /usr/share/moved
cp /etc/profile /etc/again && mv /etc/again /etc/profile
mkdir /etc/odd && cd /etc/odd && touch -- {" ".join(f"'{it}'" for it in ODD_NAMES)}
[ ! -e /opt/gpurig ] && [ ! -e /usr/local/cuda ]
"""


def busy_changes(system, cuda, sandbox, stack=()):
    """Install it, and return each entry of the layer with the hash of its content, by path."""
    content, store = deb_bytes("busy", "1.0", postinst=_POSTINST), Store(Progress())
    pin = {"size": len(content), "sha256": hashlib.sha256(content).hexdigest()}
    deb = Deb(name="busy", version="1.0", file="busy.deb", suite="bookworm", **pin)
    assert store.add(deb, io.BytesIO(content))
    with scratch() as work, apt_entries([deb], system, cuda, store, sandbox, work, stack) as found:
        return {it.path: (it, it.sha256()) for it in found}
