"""`python -m maintenance.drivers` confirms drivers.toml against the package indexes within reach.

Debian's are those of this machine's mirror. Ubuntu's are read if UBUNTU_MIRROR names the folder
that holds dists/, and NVIDIA's if NVIDIA_REPOSITORIES names the one that holds debian12/.
"""

import gzip
import lzma
import os
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache

from debian.deb822 import Packages
from debian.debian_support import Version

from gpurig.compat.drivers import Offer, driver_offers, driver_systems, package_branch
from gpurig.lock.mirrors import debian_mirrors
from gpurig.store.cache import scratch
from gpurig.store.http import FetchError, fetch

_CODENAMES = {
    "debian-11": "bullseye",
    "debian-12": "bookworm",
    "debian-13": "trixie",
    "ubuntu-22.04": "jammy",
    "ubuntu-24.04": "noble",
}
_LARGEST_INDEX_BYTES = 10**8


@dataclass(frozen=True)
class Package:
    version: str
    depends: tuple[str, ...] = ()


Index = dict[str, list[Package]]


def index_addresses(system: str, offer: Offer) -> list[str]:
    """Returns the indexes that hold an offer's packages, or none if no mirror is known."""
    name = _CODENAMES[system]
    if "repository" in offer:
        mirror = os.environ.get("NVIDIA_REPOSITORIES")
        return [f"{mirror}/{offer['repository']}/x86_64/Packages.gz"] if mirror else []
    if system.startswith("ubuntu"):
        mirror, components = os.environ.get("UBUNTU_MIRROR"), ["restricted", "multiverse"]
        suites = [(mirror, it) for it in (name, f"{name}-updates") if mirror]
    else:
        security = debian_mirrors("bookworm-security", None)[0]
        suites = [(debian_mirrors("bookworm", None)[0], name), (security, f"{name}-security")]
        components = ["contrib", "non-free"]
    return [
        f"{mirror}/dists/{suite}/{component}/binary-amd64/Packages.xz"
        for mirror, suite in suites
        for component in components
    ]


@cache
def _index_text(address: str) -> str:
    with scratch() as work:
        fetch(address, work / "index", _LARGEST_INDEX_BYTES)
        unpack = gzip.decompress if address.endswith(".gz") else lzma.decompress
        return unpack((work / "index").read_bytes()).decode()


def parse_index(texts: Iterable[str]) -> Index:
    index: Index = defaultdict(list)
    for text in texts:
        for entry in Packages.iter_paragraphs(text, use_apt_pkg=False):
            # A dependency with alternatives can be met by another of the offer's packages.
            relations = entry.relations["depends"] or ()
            depends = [it[0]["name"] for it in relations if len(it) == 1]
            index[entry["Package"]].append(Package(entry["Version"], tuple(depends)))
    return dict(index)


def faults_of(offer: Offer, index: Index) -> Iterator[str]:
    """Yields each package that the index lacks, or that would bring another branch."""
    listed = [it for kind in ("proprietary", "open", "fabric") for it in offer.get(kind, ())]
    for name in dict.fromkeys([*filter(None, [offer.get("pinning")]), *listed]):
        if name not in index:
            yield f"{name} is not in the index"
            continue
        if "pinning" in offer:
            # With the pin, apt takes the branch's own version wherever there is one.
            branches = {package_branch(name, it.version) for it in index[name]}
            if not branches & {offer["branch"], None}:
                yield f"{name} has no version of that branch"
            continue
        # A transitional package keeps its own version, and depends on the later branch.
        for part in (name, *(it for it in _newest(index[name]).depends if it in index)):
            branch = package_branch(part, _newest(index[part]).version)
            if branch not in (offer["branch"], None):
                yield f"{name} brings {part} of branch {branch}"


def _newest(packages: Iterable[Package]) -> Package:
    return max(packages, key=lambda it: Version(it.version))


def confirm() -> bool:
    """Prints a line for each offer, and returns whether none is wrong."""
    is_right = True
    for system in driver_systems():
        for offer in driver_offers(system):
            verdict = "not checked, since no mirror is named"
            try:
                if addresses := index_addresses(system, offer):
                    faults = list(faults_of(offer, parse_index(map(_index_text, addresses))))
                    verdict, is_right = "; ".join(faults) or "confirmed", is_right and not faults
            except FetchError as error:
                verdict = f"not checked: {error}"
            print(f"drivers.toml, {system} {offer['branch']}: {verdict}", file=sys.stderr)
    return is_right


if __name__ == "__main__":
    sys.exit(not confirm())
