"""The published releases of torch and torchvision, and their CUDA builds."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

from gpurig.compat.tables import load_derived, load_table
from gpurig.versions import numbers, within


@dataclass(frozen=True)
class TorchBuild:
    release: str
    cuda: str
    sass: tuple[int, ...]  # Empty if it is not known.
    ptx: tuple[int, ...]
    on_pypi: bool


@dataclass(frozen=True)
class Torch:
    version: str
    pythons: Sequence[str]
    builds: dict[str, TorchBuild]  # By CUDA, oldest first.
    # Whether a CUDA that is not among them is known to have no build.
    complete: bool

    @property
    def on_pypi(self) -> TorchBuild | None:
        return next((build for build in self.builds.values() if build.on_pypi), None)


@dataclass(frozen=True)
class Torchvision:
    version: str
    torch: str  # As in ==1.12.1 or >=2.14.0. Empty if any will do.
    pythons: Sequence[str]
    on_pypi: bool

    def pairs_with(self, torch: str) -> bool:
        if self.torch.startswith(">="):
            return numbers(torch) >= numbers(self.torch[2:])
        return self.torch in ("", f"=={torch}")


@cache
def torch_releases() -> dict[str, Torch]:
    """Oldest first."""
    data, wheels = load_table("torch"), load_derived("wheels")["torch"]
    releases = {}
    for version in sorted([*wheels, *data["not_on_pypi"]], key=numbers):
        row = max((row for row in data["builds"] if numbers(row) <= numbers(version)), key=numbers)
        builds = {cuda: _build(version, cuda, code) for cuda, code in data["builds"][row].items()}
        if wheel := wheels.get(version):
            # torch 1.0 does not record its GPU code.
            code = wheel if wheel["sass"] else vars(builds[wheel["cuda"]])
            sass, ptx = tuple(code["sass"]), tuple(code["ptx"])
            builds[wheel["cuda"]] = TorchBuild(version, wheel["cuda"], sass, ptx, on_pypi=True)
        releases[version] = Torch(
            version,
            wheel["python"] if wheel else data["not_on_pypi"][version],
            {cuda: builds[cuda] for cuda in sorted(builds, key=numbers)},
            complete=(1,) <= numbers(version) < numbers(data["incomplete_from"]),
        )
    return releases


def _build(release: str, cuda: str, code: str) -> TorchBuild:
    sass = tuple(int(sm.rstrip("+")) for sm in code.split())
    ptx = tuple(int(sm[:-1]) for sm in code.split() if sm.endswith("+"))
    return TorchBuild(release, cuda, sass, ptx, on_pypi=False)


@cache
def torchvision_releases() -> dict[str, Torchvision]:
    """Oldest first."""
    wheels, corrections = load_derived("wheels")["torchvision"], load_table("torch")["torchvision"]
    rows = {
        version: wheels.get(version, {"yanked": True}) | corrections.get(version, {})
        for version in sorted({*wheels, *corrections}, key=numbers)
    }
    return {
        version: Torchvision(
            version, row["torch"].partition("+")[0], row["python"], on_pypi=not row["yanked"]
        )
        for version, row in rows.items()
    }


@cache
def torchvisions_named(version: str) -> tuple[Torchvision, ...]:
    return tuple(it for it in torchvision_releases().values() if within(it.version, version))


@cache
def torch_release(version: str, torchvision: str | None = None) -> Torch | None:
    """A short version means its newest release: one on PyPI, and one that has this torchvision."""
    named = torchvisions_named(torchvision) if torchvision else ()
    matches = [it for it in torch_releases().values() if within(it.version, version)]
    return max(
        reversed(matches),
        key=lambda it: (any(tv.pairs_with(it.version) for tv in named), it.on_pypi is not None),
        default=None,
    )


@cache
def paired_torchvision(torch: str, wanted: str | None = None) -> Torchvision | None:
    """The newest torchvision for this release of torch, among the `wanted` ones if given."""
    choices = torchvisions_named(wanted) if wanted else torchvision_releases().values()
    fitting = [it for it in choices if it.pairs_with(torch)]
    return max(reversed(fitting), key=lambda it: (bool(it.torch), it.on_pypi), default=None)


def needs_numpy_1(torch: str) -> bool:
    return numbers(torch) < numbers(load_table("torch")["numpy_2_from"])
