"""The list of frameworks. The rest of gpurig loops over it, and names none of them."""

from collections.abc import Collection, Iterable
from dataclasses import make_dataclass, replace
from typing import TYPE_CHECKING, Any, Self

from gpurig.frameworks.base import Framework, Package, Patch
from gpurig.frameworks.bridges import Bridge
from gpurig.frameworks.catalog import BuildIndex, Catalog
from gpurig.frameworks.extensions import Extensions
from gpurig.frameworks.jax import Jax
from gpurig.frameworks.mxnet import Mxnet
from gpurig.frameworks.tensorflow import Tensorflow
from gpurig.frameworks.torch import Torch
from gpurig.frameworks.tvm import Tvm

# `init` chooses CUDA and Python for the first one.
FRAMEWORKS: tuple[Framework, ...] = (
    Torch(),
    Tvm(),
    Tensorflow(),
    Mxnet(),
    Jax(),
)

# The frameworks that are published as a build for each CUDA.
CATALOGS: dict[Framework, Catalog] = {it: it.catalog for it in FRAMEWORKS if it.catalog}
EXTENSIONS: dict[Framework, Extensions] = {it: it.extensions for it in FRAMEWORKS if it.extensions}
PACKAGES: dict[str, Package] = {it.key: it for member in FRAMEWORKS for it in member.packages}
INDEXES: tuple[BuildIndex, ...] = tuple(it.index for it in CATALOGS.values() if it.index)

# A framework, patch or bridge changes an image's bytes only if the lock lists it as a feature, so
# that adding one leaves the ID of every saved lock alone. These four predate that list.
IMPLIED_FEATURES = frozenset({"torch", "torch-executable-stack", "tvm", "tvm-jit-switch"})


def features_for(named: Collection[str]) -> tuple[str, ...]:
    """The features that a new lock records, if its spec has the frameworks of these names."""
    return tuple(sorted(_features(it for it in FRAMEWORKS if it.name in named) - IMPLIED_FEATURES))


def known_features() -> set[str]:
    return _features(FRAMEWORKS) | {bridge.name for it in FRAMEWORKS for bridge in it.bridges}


def _features(frameworks: Iterable[Framework]) -> set[str]:
    return {name for it in frameworks for name in (it.name, *(patch.name for patch in it.patches))}


def enabled_frameworks(features: Iterable[str]) -> list[Framework]:
    """The frameworks whose variables, label and layer order apply to a lock's image."""
    enabled = IMPLIED_FEATURES.union(features)
    return [it for it in FRAMEWORKS if it.name in enabled]


def enabled_patches(features: Iterable[str]) -> list[Patch]:
    enabled = IMPLIED_FEATURES.union(features)
    patches = [patch for it in FRAMEWORKS for patch in it.patches if patch.name in enabled]
    for _, bridge in enabled_bridges(enabled):
        patches.append(Patch(bridge.name, bridge.client, bridge.redirect))
        patches.append(Patch(bridge.name, bridge.importer, bridge.add_import))
    return patches


def enabled_bridges(features: Collection[str]) -> list[tuple[Framework, Bridge]]:
    return [(it, bridge) for it in FRAMEWORKS for bridge in it.bridges if bridge.name in features]


def names_a_framework(name: str) -> bool:
    """Whether a package of PyPI or of conda is a framework, or a part of one."""
    return any(it.is_named_by(name) or name in it.conda_names for it in PACKAGES.values())


def imitated_by(distribution: str) -> Package | None:
    """The package that a look-alike project on PyPI would be mistaken for."""
    return next((it for it in PACKAGES.values() if it.is_lookalike(distribution)), None)


if TYPE_CHECKING:
    _Fields = object
else:
    # Type checkers do not see these fields, so code that names a framework fails to check.
    _Fields = make_dataclass(
        "_Fields", [(key, str | None, None) for key in PACKAGES], frozen=True, kw_only=True
    )


class FrameworkVersions(_Fields):
    """Gives a frozen dataclass an optional field for each package's key."""

    def version(self, key: str) -> str | None:
        version: str | None = getattr(self, key)
        return version

    def with_versions(self, versions: dict[str, Any]) -> Self:
        """A copy with other values for some fields, which need not be those of frameworks."""
        return replace(self, **versions)  # type: ignore[type-var]


def weight_folders() -> list[str]:
    """Return the hidden folders in a user's home that hold downloaded weights."""
    return [".cache", *(name for member in FRAMEWORKS for name in member.caches.weights)]
