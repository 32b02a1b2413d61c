"""Marks the packages that a relock added, so that the big layers can be reused."""

from collections.abc import Sequence

from gpurig.lock.model import Lock, Package


def with_additions(new: Lock, earlier: Lock | None) -> Lock:
    """Mark the Debian packages and wheels that a relock added, so that they get separate layers.

    The big layers can then be reused. Nothing is marked where the packages beneath them changed, or
    if the spec has a base image.
    """
    if earlier is None or new.base:
        return new
    debs: tuple[str, ...] = ()
    wheels: tuple[str, ...] = ()
    if earlier.debian.base == new.debian.base:
        debs = _added_names(earlier.debian.extra, earlier.debian.added, new.debian.extra)
    if earlier.conda == new.conda:
        wheels = _added_names(earlier.pypi.wheels, earlier.pypi.added, new.pypi.wheels)
    fields = {
        "debian": new.debian.model_copy(update={"added": debs}),
        "pypi": new.pypi.model_copy(update={"added": wheels}),
    }
    return new.model_copy(update=fields)


def _added_names(
    old: Sequence[Package], added: Sequence[str], new: Sequence[Package]
) -> tuple[str, ...]:
    """Return the names of the packages in `new` that are not in the original layer.

    The original layer holds the packages of `old` that are not named in `added`. If one of them
    moved, the result is empty: that layer is rebuilt anyway, and may need a new package.
    """
    original = {package.sha256 for package in old if package.name not in added}
    if not original or not original <= {package.sha256 for package in new}:
        return ()
    return tuple(package.name for package in new if package.sha256 not in original)
