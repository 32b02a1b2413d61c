"""Pins the files of Python releases, and finds the addresses of locked ones."""

from collections.abc import Collection, Sequence

from packaging import tags
from packaging.utils import parse_wheel_filename

from gpurig.findings import BadInput
from gpurig.lock.model import Archive
from gpurig.lock.uv import IMAGE_GLIBC, IndexFile, NoSolution, Release, Uv
from gpurig.store.store import Store, download_failed
from gpurig.versions import numbers

# Where a release has several wheels, one that also runs on glibc 2.28 is preferred.
_PLATFORMS = [
    *(f"manylinux_2_{minor}_x86_64" for minor in range(28, 4, -1)),
    *(f"manylinux{legacy}_x86_64" for legacy in (2014, 2010, 1)),
    *(f"manylinux_2_{minor}_x86_64" for minor in range(29, IMAGE_GLIBC + 1)),
    "linux_x86_64",
]


def pin_release(
    release: Release,
    offers: Sequence[IndexFile],
    python: str,
    kept: Sequence[Archive],
    hashes: Collection[str],
    store: Store,
) -> Archive:
    """Pin one of a release's files: the earlier lock's, else the best wheel, else the sdist.

    `kept` holds the earlier lock's files. If `hashes` is not empty, the file must have one of them.
    """
    (name, version), files = release, {offer.file for offer in offers}
    pin = next(
        (it for it in kept if it.file in files and it.sha256 in (hashes or [it.sha256])), None
    )
    if pin is None:
        allowed = [it for it in offers if it.sha256 in hashes] or offers
        offer = (
            _best_wheel([it for it in allowed if it.file.endswith(".whl")], python) or allowed[-1]
        )
        sha256, size = offer.sha256, offer.size
        if sha256 is None or size is None:
            sha256, size = store.adopt(offer.file, offer.url, sha256)
        pin = Archive(name=name, version=version, file=offer.file, size=size, sha256=sha256)
    require_hash(pin, hashes)
    return Archive(**{key: getattr(pin, key) for key in Archive.model_fields})


def require_hash(pin: Archive, hashes: Collection[str]) -> None:
    """Refuse a file whose sha256 is not among `hashes`, unless none were given."""
    if hashes and pin.sha256 not in hashes:
        problem = (
            f"The sha256 of {pin.file} is {pin.sha256}, which is not among those given for it."
        )
        raise BadInput.of("hash-mismatch", problem, "If you trust that file, give its hash.")


def index_addresses(packages: Sequence[Archive], uv: Uv) -> dict[str, list[str]]:
    """Ask the index for the download addresses of locked files, and return them by sha256."""
    found = {}
    remaining = list({package.sha256: package for package in packages}.values())
    while remaining:  # One look-up takes one version of each package.
        batch = list({package.name: package for package in remaining}.values())
        remaining = [package for package in remaining if package not in batch]
        try:
            releases = uv.offers((package.name, package.version) for package in batch)
        except NoSolution as error:
            raise download_failed("the locked Python packages", [str(error)]) from None
        urls = {offer.file: offer.url for offers in releases.values() for offer in offers}
        for package in batch:
            if package.file not in urls:
                raise download_failed(package.file, ["The package index does not list it."])
            found[package.sha256] = [urls[package.file]]
    return found


def supported_tags(python: str) -> list[tags.Tag]:
    """Return the wheel tags that this Python can install in the image, the most preferred first."""
    version = numbers(python)[:2]
    interpreter = f"cp{version[0]}{version[1]}"
    abi = interpreter + ("m" if version < (3, 8) else "")
    return [
        *tags.cpython_tags(version, [abi], _PLATFORMS),
        *tags.compatible_tags(version, interpreter, _PLATFORMS),
    ]


def _best_wheel(wheels: Sequence[IndexFile], python: str) -> IndexFile | None:
    rank = {tag: -position for position, tag in enumerate(supported_tags(python))}

    def preference(offer: IndexFile) -> tuple[object, ...]:
        _, _, build, wheel_tags = parse_wheel_filename(offer.file)
        return max(rank.get(tag, -len(rank)) for tag in wheel_tags), build, offer.file

    return max(wheels, key=preference, default=None)
