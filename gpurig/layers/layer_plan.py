"""What one layer is made from."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from gpurig.layers.cache import layer_key
from gpurig.layers.environment import IMAGE_LAYOUT, Layout
from gpurig.lock.model import Base, Installer, LockedStep, Package, Source, Wheel
from gpurig.store.store import Pinned

Kind = Literal[
    "cuda",
    "installer",
    "debian-toolkit",
    "library",
    "compiler",
    "python",
    "wheels",
    "os",
    "apt",
    "source",
    "built-wheels",
    "tools",
    "step",
    "files",
]


@dataclass(frozen=True)
class LayerPlan:
    name: str
    kind: Kind
    packages: tuple[Package, ...]
    # Other layers whose contents shape this one.
    needs: tuple["LayerPlan", ...] = ()
    installer: Installer | None = None
    layout: Layout = IMAGE_LAYOUT
    # It serves only to build others, and is in no image.
    is_scaffold: bool = False
    # A wheel's name, and another wheel whose files it leaves alone.
    yields: tuple[tuple[str, Wheel], ...] = ()
    # Of a layer that is built in the sandbox.
    variables: tuple[tuple[str, str], ...] = ()
    step: LockedStep | None = None
    # For an `os` layer that is taken as it is from the user's base: the base, and which layer.
    from_base: tuple[Base, int] | None = None

    @cached_property
    def key(self) -> str:
        pins = [_identity(package) for package in self.packages]
        installer = self.installer and self.installer.model_dump(exclude={"size"})
        needs = [needed.key for needed in self.needs]
        yields = [(loser, winner.sha256) for loser, winner in self.yields]
        step = self.step and (self.step.name, self.step.run)
        base = self.from_base and self.from_base[0].layers[self.from_base[1]]
        details = (self.layout.prefix, yields, self.variables, step, base)
        return layer_key(self.kind, pins, needs, installer, *details)

    @cached_property
    def bench(self) -> str:
        """The same for plans that can be built in one sandbox."""
        return layer_key(self.kind, [needed.key for needed in self.needs], self.variables)

    @property
    def is_sandboxed(self) -> bool:
        return self.kind in ("installer", "os", "apt", "step", "source")

    @property
    def own_files(self) -> list[Pinned]:
        files: list[Pinned] = [*self.packages, *(winner for _, winner in self.yields)]
        files += [self.installer.pinned] if self.installer else []
        return files + ([self.from_base[0]] if self.from_base else [])

    @cached_property
    def files(self) -> list[Pinned]:
        """With those of the scaffolds that it needs."""
        scaffolds = (it for needed in self.needs if needed.is_scaffold for it in needed.files)
        return list({it.sha256: it for it in (*self.own_files, *scaffolds)}.values())


def _identity(package: Package) -> tuple[object, ...]:
    place = (package.subdirectory, package.editable) if isinstance(package, Source) else ()
    return package.name, package.version, package.sha256, *place
