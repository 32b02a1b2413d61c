"""Decides, from the lock alone, which packages share a layer and how the layers are ordered.

A scaffold is a layer that is needed only to build other layers, such as a package's build
requirements. It is cached like any layer, but is not part of the image.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Literal

from gpurig.frameworks import (
    PACKAGES,
    enabled_bridges,
    enabled_frameworks,
    enabled_patches,
    names_a_framework,
)
from gpurig.frameworks.bridges import Bridge
from gpurig.layers.cache import layer_key
from gpurig.layers.environment import (
    IMAGE_LAYOUT,
    Layout,
    build_variables,
    site_packages,
    step_variables,
)
from gpurig.layers.extension_variables import extension_variables
from gpurig.lock.model import (
    LINKED_LIBRARIES,
    Base,
    CondaPackage,
    Extension,
    Installer,
    Lock,
    LockedStep,
    Package,
    PythonPackages,
    Source,
    Wheel,
)
from gpurig.store.store import Pinned
from gpurig.versions import CONDA_TAG, series

# A wheel of this size or more gets a layer to itself.
BIG_WHEEL_BYTES = 8_000_000
# Beside a framework from conda-forge, so does a conda package of this size.
BIG_CONDA_BYTES = 80_000_000
# Docker allows about 125 layers, and images built FROM this one need some.
MOST_BIG_WHEELS = 40
# If the spec's `apt` lists one of these, sources are built with Debian's compiler, which sees
# Debian's -dev packages.
_DEBIAN_COMPILERS = {"gcc", "g++", "build-essential"}

Kind = Literal[
    "cuda",
    "installer",
    "debian-toolkit",
    "library",
    "compiler",
    "nvcc",
    "kernel-cache",
    "python",
    "conda-package",
    "wheels",
    "bridge",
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
    """Everything that is needed to build one layer."""

    name: str
    kind: Kind
    packages: tuple[Package, ...]
    # Other layers whose contents shape this one.
    needs: tuple["LayerPlan", ...] = ()
    installer: Installer | None = None
    layout: Layout = IMAGE_LAYOUT
    # True if the layer is needed only to build other layers, and is not part of the image.
    is_scaffold: bool = False
    # For wheels that hold the same files: the name of a wheel in this layer, and the wheel whose
    # copies of those files are installed instead.
    yields: tuple[tuple[str, Wheel], ...] = ()
    # The environment variables, for a source or a step that is built in the sandbox.
    variables: tuple[tuple[str, str], ...] = ()
    step: LockedStep | None = None
    # For an `os` layer that is copied from the user's base image: that image, and the layer's
    # index.
    from_base: tuple[Base, int] | None = None
    # For a layer that installs wheels, those of the lock's features that choose patches.
    features: tuple[str, ...] = ()
    bridge: Bridge | None = None
    # For a borrowed nvcc and the extensions that it compiles: the release of the image's toolkit.
    toolkit_release: str | None = None
    # For a toolkit: the wheels whose libraries it links to, in place of holding its own.
    links_to: tuple[Wheel, ...] = ()
    site_packages: str | None = None

    @cached_property
    def key(self) -> str:
        """The layer's cache key, which covers every input that affects its contents."""
        pins = [_identity(package, self.kind) for package in self.packages]
        installer = self.installer and self.installer.model_dump(exclude={"size"})
        needs = [needed.key for needed in self.needs]
        yields = [(loser, winner.sha256) for loser, winner in self.yields]
        step = self.step and (self.step.name, self.step.run)
        base = self.from_base and self.from_base[0].layers[self.from_base[1]]
        bridge = self.bridge and self.bridge.name
        details = (self.layout.prefix, yields, self.variables, step, base, self.features, bridge)
        links = ([it.sha256 for it in self.links_to], self.site_packages)
        return layer_key(self.kind, pins, needs, installer, *details, self.toolkit_release, links)

    @cached_property
    def bench(self) -> str:
        """A key that is equal for plans that can be built in the same sandbox."""
        return layer_key(self.kind, [needed.key for needed in self.needs], self.variables)

    @property
    def is_sandboxed(self) -> bool:
        return self.kind in ("installer", "os", "apt", "step", "source", "bridge")

    @property
    def own_files(self) -> list[Pinned]:
        """The files from the store that this layer reads directly."""
        files: list[Pinned] = [*self.packages, *(winner for _, winner in self.yields)]
        files += self.links_to
        files += [self.installer.pinned] if self.installer else []
        return files + ([self.from_base[0]] if self.from_base else [])

    @cached_property
    def files(self) -> list[Pinned]:
        """The files from the store that this layer and the scaffolds that it needs read."""
        scaffolds = (it for needed in self.needs if needed.is_scaffold for it in needed.files)
        return list({it.sha256: it for it in (*self.own_files, *scaffolds)}.values())


def plan_layers(lock: Lock, layout: Layout = IMAGE_LAYOUT) -> list[LayerPlan]:
    """Plan the image's layers, from the bottom up.

    Big and stable layers come first, so that a small change to the spec moves few bytes.
    """
    return Planner(lock, layout).layers()


def os_plan(lock: Lock) -> LayerPlan:
    """Plan the Debian base. It is only a scaffold if the spec names a base image."""
    return LayerPlan("os", "os", lock.debian.base, is_scaffold=lock.base is not None)


class Planner:
    """Plans the layers of one lock for one layout."""

    def __init__(self, lock: Lock, layout: Layout = IMAGE_LAYOUT) -> None:
        self._lock, self._layout = lock, layout
        self._plan = partial(LayerPlan, layout=layout)
        patching = sorted({it.name for it in enabled_patches(lock.features)})
        self._wheel_plan = partial(LayerPlan, layout=layout, features=tuple(patching))
        self._os = os_plan(lock)
        libraries = (_conda_plan(lock, name, "library") for name in ("cudnn", "nccl"))
        self._cuda = [
            _with_links(_cuda_plan(lock), lock, layout),
            *(plan for plan in libraries if plan.packages),
        ]
        packages, big = _conda_plan(lock, "python", "python").packages, _big_conda_packages(lock)
        self._python = self._plan("python", "python", tuple(it for it in packages if it not in big))
        self._big_conda = [self._conda_package(it) for it in big]
        added = tuple(deb for deb in lock.debian.extra if deb.name in lock.debian.added)
        earlier = tuple(deb for deb in lock.debian.extra if deb not in added)
        system = partial(LayerPlan, kind="apt", is_scaffold=self._os.is_scaffold)
        self._apt = [system("apt", packages=earlier, needs=(self._os, *self._cuda))]
        if added:
            needs = (self._os, *self._apt, *self._cuda)
            self._apt.append(system("added-apt", packages=added, needs=needs))
        self._compiler = [
            self._plan("compiler", "compiler", it.packages, is_scaffold=not lock.compiler)
            for it in filter(None, [lock.compiler or lock.build_compiler])
        ]
        self._nvcc = [
            self._plan(
                "nvcc",
                "nvcc",
                (*it.debs, *it.conda),
                is_scaffold=not lock.runtime_compiler,
                toolkit_release=series(lock.cuda),
            )
            for it in filter(None, [lock.nvcc])
        ]
        if lock.runtime_compiler:
            self._compiler += self._nvcc

    def lowest_layers(self) -> list[LayerPlan]:
        """Return the plans from the bottom up to the first apt layer, scaffolds among them."""
        big = self._wheels(self._lock.pypi.wheels)[:-2]
        conda = [*self._cuda, *self._big_conda, *self._compiler, self._python]
        return [*conda, *big, *self._bridges(), self._os, self._apt[0]]

    def layers(self) -> list[LayerPlan]:
        """Return the plans of the image's layers, from the bottom up, without the scaffolds."""
        lock = self._lock
        *_, small, added = self._wheels(lock.pypi.wheels, lock.pypi.added)
        # The project's own code changes most often, so no step is built on it.
        editable = [it for it in lock.pypi.sources if it.editable is not None]
        fixed = [it for it in lock.pypi.sources if it not in editable]
        # An edit to one of the project's extensions leaves the layer of the other sources alone.
        folders = [it for it in fixed if it.extension and it.extension.inputs]
        built = self._built_wheels("built-wheels", [it for it in fixed if it not in folders])
        built += self._built_wheels("extensions", folders)
        layers = [
            *self.lowest_layers(),
            small,
            *self._apt[1:],
            *([added] if added.packages else []),
        ]
        if lock.runtime_compiler:
            layers.append(self._plan("kernel-cache", "kernel-cache", (), (self._python,)))
        layers += built
        for step in lock.steps:
            layers.append(self._step(step, layers))
        layers += self._built_wheels("editable", editable)
        layers += [LayerPlan("project", "files", (lock.files,))] if lock.files else []
        return [*self._base_image(), *(plan for plan in layers if not plan.is_scaffold)]

    def source(self, source: Source) -> LayerPlan:
        """Plan the scaffold that holds the wheel which is built from `source`."""
        lock, extension = self._lock, source.extension
        uses_nvcc = source.compiles == "cuda" and lock.compiler is not None and not extension
        if extension and extension.needs_tools:
            tools = self._extension_tools(extension)
        else:
            tools = self._ordinary_tools(source, uses_nvcc)
        # A setup.py may import NumPy, which loads MKL, but only an extension's needs the framework.
        tools += [
            it for it in self._big_conda if extension or not names_a_framework(it.packages[0].name)
        ]
        # The framework that a build requires brings the wheels that the toolkit links to again.
        keys = {it.key for it in tools}
        required = (it for it in self._build_requirements(source.build) if it.key not in keys)
        needs = (self._os, *tools, self._python, *required)
        if extension:
            variables = extension_variables(lock, self._layout, source)
        else:
            variables = build_variables(lock, self._layout, uses_nvcc)
        borrows_nvcc = extension and extension.nvcc and lock.nvcc
        return self._plan(
            f"source-{source.name}",
            "source",
            (source if extension else source.model_copy(update={"editable": None}),),
            needs,
            is_scaffold=True,
            variables=tuple(variables.items()),
            toolkit_release=series(lock.cuda) if borrows_nvcc else None,
        )

    @property
    def _toolkit(self) -> list[LayerPlan]:
        """The toolkit's layers, with those of the wheels that it links to."""
        linked, pypi = set(self._cuda[0].links_to), self._lock.pypi
        wheels = self._wheels(pypi.wheels, pypi.added)
        return [*self._cuda, *(it for it in wheels if not linked.isdisjoint(it.packages))]

    def _conda_package(self, package: CondaPackage) -> LayerPlan:
        """It needs at most the interpreter, so it is the same whatever else conda installs."""
        has_modules = re.search(r"py[0-9]", package.file)
        python = [self._lock.conda.package("python")] if has_modules else []
        return self._plan(f"conda-{package.name}", "conda-package", (package, *python))

    def _ordinary_tools(self, source: Source, uses_nvcc: bool) -> list[LayerPlan]:
        debian_gcc = _DEBIAN_COMPILERS & {it.partition("=")[0] for it in self._lock.debian.requests}
        tools = [*self._apt] if source.compiles and debian_gcc else []
        tools += self._toolkit if uses_nvcc else []
        return tools + (self._compiler if uses_nvcc or (source.compiles and not debian_gcc) else [])

    def _extension_tools(self, extension: Extension) -> list[LayerPlan]:
        if (compiler := self._lock.extension_compiler) is None:
            return [*self._toolkit, *self._compiler]
        gcc = self._plan("extension-compiler", "compiler", compiler.packages, is_scaffold=True)
        return [*self._toolkit, gcc, *(self._nvcc if extension.nvcc else [])]

    def _wheels(self, wheels: Sequence[Wheel], added: Sequence[str] = ()) -> list[LayerPlan]:
        """Plan a layer for each big wheel, followed by two layers of small wheels.

        The last holds the small wheels that a relock `added`, and the one before it holds the rest.
        Either of the two can be empty.
        """
        big = [wheel for wheel in wheels if wheel.size >= BIG_WHEEL_BYTES]
        # A framework's CUDA build goes lowest, since it is the wheel that changes least often.
        frameworks = enabled_frameworks(self._lock.features)
        held = (self._lock.wheel_of(it.package) for it in frameworks if it.catalog)
        lowest = {wheel.name for wheel in held if wheel}
        big = sorted(big, key=lambda it: (it.name not in lowest, -it.size, it.name))
        big = big[:MOST_BIG_WHEELS]
        groups = {f"wheel-{wheel.name}": [wheel] for wheel in big}
        small = [wheel for wheel in wheels if wheel not in big]
        groups["small-wheels"] = [wheel for wheel in small if wheel.name not in added]
        groups["added-wheels"] = [wheel for wheel in small if wheel.name in added]
        by_name = {wheel.name: wheel for wheel in wheels}
        return [
            self._wheel_plan(
                name,
                "wheels",
                tuple(group),
                (self._python,),
                yields=tuple(
                    (it.loser, by_name[it.winner])
                    for it in self._lock.pypi.overlaps
                    if it.winner in by_name and by_name.get(it.loser) in group
                ),
            )
            for name, group in groups.items()
        ]

    def _bridges(self) -> list[LayerPlan]:
        """Plan each bridge. Its framework's wheel is an input, since the two are compared."""
        lock = self._lock
        return [
            self._plan(
                it.name, "bridge", (wheel, *lock.bridge_compiler), (self._python,), bridge=it
            )
            for framework, it in enabled_bridges(lock.features)
            if (wheel := lock.wheel(framework.package.distribution))
        ]

    def _built_wheels(self, name: str, sources: Sequence[Source]) -> list[LayerPlan]:
        """Plan one layer that installs the wheels built from `sources`, if there are any."""
        needs = (self._python, *map(self.source, sources))
        return [self._wheel_plan(name, "built-wheels", tuple(sources), needs)] if sources else []

    def _build_requirements(self, packages: PythonPackages) -> list[LayerPlan]:
        """Plan the scaffolds that install the Python packages which a build needs."""
        plans = [
            *self._wheels(packages.wheels),
            *self._built_wheels("built-wheels", packages.sources),
        ]
        return [
            replace(plan, name=f"build-{plan.name}", is_scaffold=True)
            for plan in plans
            if plan.packages
        ]

    def _step(self, step: LockedStep, below: Sequence[LayerPlan]) -> LayerPlan:
        """Plan a step, which runs on the layers `below` it and on its build tools."""
        needs = [self._os, *(plan for plan in below if plan is not self._os)]
        if step.conda:
            needs.append(self._plan("build-tools", "tools", step.conda.packages, is_scaffold=True))
        return self._wheel_plan(
            f"step-{step.name}",
            "step",
            (*filter(None, [step.source]), *step.debs),
            (*needs, *self._build_requirements(step.python)),
            variables=tuple(step_variables(self._lock, self._layout).items()),
            step=step,
        )

    def _base_image(self) -> list[LayerPlan]:
        """Plan the layers of the user's base image, if any, and the apt packages on top of it."""
        base, debian = self._lock.base, self._lock.debian
        if base is None:
            return []
        layers = [
            LayerPlan(f"base-{number + 1}", "os", (), from_base=(base, number))
            for number in range(len(base.layers))
        ]
        if not debian.extra:
            return layers
        return [*layers, LayerPlan("base-apt", "apt", debian.base + debian.extra, tuple(layers))]


def _cuda_plan(lock: Lock) -> LayerPlan:
    if lock.installer:
        return LayerPlan("cuda", "installer", lock.debian.toolkit, (os_plan(lock),), lock.installer)
    if lock.debian_toolkit:
        return LayerPlan("cuda", "debian-toolkit", lock.debian.toolkit)
    return _conda_plan(lock, "cuda", "cuda")


def _with_links(toolkit: LayerPlan, lock: Lock, layout: Layout) -> LayerPlan:
    if LINKED_LIBRARIES not in lock.features:
        return toolkit
    folder = layout.moved(site_packages(lock.python))
    return replace(toolkit, links_to=lock.library_wheels, site_packages=folder)


def _conda_plan(lock: Lock, name: str, kind: Kind) -> LayerPlan:
    return LayerPlan(name, kind, tuple(it for it in lock.conda.packages if it.layer == name))


def _big_conda_packages(lock: Lock) -> list[CondaPackage]:
    """A framework and its libraries take minutes to unpack, and its other packages seconds."""
    has_conda_build = any(str(lock.spec.get(it)).endswith(f"+{CONDA_TAG}") for it in PACKAGES)
    packages = (it for it in lock.conda.packages if it.layer == "python" and it.name != "python")
    packages = (it for it in packages if it.subdir != "noarch")
    big = [it for it in packages if has_conda_build and it.size >= BIG_CONDA_BYTES]
    return sorted(big, key=lambda it: names_a_framework(it.name))


def _identity(package: Package, kind: Kind) -> tuple[object, ...]:
    """Return the parts of a package that go into a layer's cache key."""
    if isinstance(package, Source) and (extension := package.extension):
        details = (package.origin, package.subdirectory, extension.model_dump())
        # The wheel of a folder depends only on those of its files that the build gets.
        if kind == "source" and extension.inputs:
            return details
        return package.name, package.sha256, package.editable, *details
    place = (package.subdirectory, package.editable) if isinstance(package, Source) else ()
    return package.name, package.version, package.sha256, *place
