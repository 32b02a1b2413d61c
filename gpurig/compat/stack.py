"""The parts that must fit together. Any of them can be left out."""

from dataclasses import dataclass

from gpurig.compat.cards import Card, card
from gpurig.compat.cuda import cuda_release
from gpurig.compat.releases import (
    Torch,
    TorchBuild,
    Torchvision,
    paired_torchvision,
    torch_release,
)
from gpurig.versions import (
    NONE,
    BuildVersion,
    is_minor_compatible,
    numbers,
    series,
)


@dataclass(frozen=True, kw_only=True)
class Stack:
    gpus: tuple[str, ...] = ()  # Canonical names, or as typed if they are not known.
    driver: str | None = None
    cuda: str | None = None
    gcc: str | None = None
    python: str | None = None
    torch: str | None = None
    # In a spec, None means the release that pairs with torch, and NONE means no torchvision.
    torchvision: str | None = None
    numpy: str | None = None
    tvm: str | None = None
    # Set for a spec, which is limited to what gpurig installs: this toolkit, and PyPI's wheels
    # unless torch's tag names another build.
    toolkit: str | None = None
    own_tvm: bool = False  # A spec's TVM is the user's own build.
    as_of: str | None = None

    @property
    def is_spec(self) -> bool:
        return self.toolkit is not None

    @property
    def cards(self) -> list[Card]:
        return [known for name in self.gpus if (known := card(name))]

    @property
    def named_torchvision(self) -> BuildVersion | None:
        return None if self.torchvision in (None, NONE) else BuildVersion.of(self.torchvision)

    @property
    def torch_release(self) -> Torch | None:
        if self.torch is None or (version := BuildVersion.of(self.torch)).unofficial:
            return None
        named = self.named_torchvision
        return torch_release(version.release, named.release if named else None)

    @property
    def torchvision_release(self) -> Torchvision | None:
        """The one that would be installed beside torch."""
        torch, named = self.torch_release, self.named_torchvision
        if torch is None or not (named or (self.is_spec and self.torchvision is None)):
            return None
        return paired_torchvision(torch.version, named.release if named else None)

    @property
    def torch_cuda(self) -> str | None:
        """The CUDA that torch is built for: its tag's, else the stack's, else PyPI's.

        A spec gets PyPI's wheel beside a later toolkit of the same major version.
        """
        if self.torch is None or (version := BuildVersion.of(self.torch)).cpu_only:
            return None
        release = self.torch_release
        pypis = release.on_pypi.cuda if release and release.on_pypi else None
        if version.cuda or not self.cuda:
            return version.cuda or pypis
        return (
            pypis
            if self.is_spec and pypis and is_minor_compatible(self.cuda, pypis)
            else series(self.cuda)
        )

    @property
    def torch_build(self) -> TorchBuild | None:
        release = self.torch_release
        build = release.builds.get(self.torch_cuda or "") if release else None
        return build if build and (build.on_pypi or not self.needs_pypi) else None

    @property
    def needs_pypi(self) -> bool:
        return self.is_spec and not (self.torch and BuildVersion.of(self.torch).cuda)


def driver_range(stack: Stack) -> tuple[str | None, int | None]:
    """The lowest driver that suits every part, and the last branch that does."""
    toolkits = (cuda_release(cuda) for cuda in (stack.cuda, stack.torch_cuda) if cuda)
    lowest = [known.lowest_driver for known in toolkits if known]
    lowest += [str(card.first_driver) for card in stack.cards]
    last = [card.last_driver for card in stack.cards if card.last_driver]
    return max(lowest, key=numbers, default=None), min(last, default=None)
