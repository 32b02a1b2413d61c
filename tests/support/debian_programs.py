"""Programs that the tests take from Debian, unpacked on first use and never installed."""

import lzma
import re

from debian.debfile import DebFile

from gpurig.lock.mirrors import debian_mirrors
from gpurig.lock.model import RELEASE_SUITE
from gpurig.store.cache import file_lock, scratch
from gpurig.store.http import fetch
from tests.support.tools import TOOLS

# Read now, before a test points gpurig at a stand-in.
MIRROR = debian_mirrors(RELEASE_SUITE, None)[0]


def unpacked_packages(*names, suite=RELEASE_SUITE):
    """Return a folder with the files of these packages, without their dependencies."""
    root = TOOLS / f"{suite}-{names[0]}"
    TOOLS.mkdir(exist_ok=True)
    with file_lock(TOOLS / "unpacking.lock"), scratch() as work:
        if not (root / "complete").exists():
            fetch(f"{MIRROR}/dists/{suite}/main/binary-amd64/Packages.xz", work / "index", 10**8)
            listed = lzma.decompress((work / "index").read_bytes()).decode()
            for name in names:
                deb = re.findall(rf"Filename: (.+/{re.escape(name)}_.+)", listed)[-1]
                fetch(f"{MIRROR}/{deb}", work / name, 10**9)
                with DebFile(work / name) as package:
                    package.data.tgz().extractall(root, filter="fully_trusted")
            (root / "complete").touch()
    return root
