"""Notes which packages a relock only added, so that they can lie in small layers of their own."""

from collections.abc import Sequence

from gpurig.lock.model import Lock, Package


def with_additions(new: Lock, earlier: Lock | None) -> Lock:
    if earlier is None or new.base:
        return new
    debs: tuple[str, ...] = ()
    wheels: tuple[str, ...] = ()
    if earlier.debian.base == new.debian.base:
        debs = _added(earlier.debian.extra, earlier.debian.added, new.debian.extra)
    if earlier.conda == new.conda:
        wheels = _added(earlier.pypi.wheels, earlier.pypi.added, new.pypi.wheels)
    parts = {
        "debian": new.debian.model_copy(update={"added": debs}),
        "pypi": new.pypi.model_copy(update={"added": wheels}),
    }
    return new.model_copy(update=parts)


def _added(old: Sequence[Package], added: Sequence[str], new: Sequence[Package]) -> tuple[str, ...]:
    """None if an earlier pin moved: its layer is built again anyway, and may need a new one."""
    settled = {package.sha256 for package in old if package.name not in added}
    if not settled or not settled <= {package.sha256 for package in new}:
        return ()
    return tuple(package.name for package in new if package.sha256 not in settled)
