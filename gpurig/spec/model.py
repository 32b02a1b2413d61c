"""A spec in its one canonical form."""

import hashlib
import json
import re
from dataclasses import dataclass, fields
from typing import Any

import yaml

from gpurig.compat.stack import Stack
from gpurig.versions import NONE as NONE
from gpurig.versions import numbers

FORMAT = 1
NEWEST = "true"
IMAGE_PREFIX = "/opt/gpurig"
CUDA_HOME = "/usr/local/cuda"
# Under a marker, it may not apply.
_NUMPY_BOUND = re.compile(r"numpy(?=[<>=!~])[^;]*?(?:==|>=?|~=)([0-9]{1,4}(?:\.[0-9]{1,4})*)[^;]*$")

StepData = dict[str, str | list[str]]
SpecData = dict[str, str | bool | list[str] | list[StepData]]


@dataclass(frozen=True, kw_only=True)
class Step:
    """Commands that build something, from at most one of `archive`, `git` and `path`."""

    name: str
    archive: str | None = None
    sha256: str | None = None
    git: str | None = None
    ref: str | None = None
    path: str | None = None
    # Present only while it runs.
    apt: tuple[str, ...] = ()
    conda: tuple[str, ...] = ()
    pip: tuple[str, ...] = ()
    run: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Spec:
    gpus: tuple[str, ...] = ()
    cuda: str
    toolkit: str = "conda"
    # A file to use in place of NVIDIA's download, and a hash in place of the published one.
    installer: str | None = None
    installer_sha256: str | None = None
    # A version, or NEWEST for the newest that fits the toolkit.
    cudnn: str | None = None
    nccl: str | None = None
    python: str
    torch: str | None = None
    # None means the release that pairs with torch; NONE means no torchvision.
    torchvision: str | None = None
    # A release, a wheel's path or address, or a step's name.
    tvm: str | None = None
    apt: tuple[str, ...] = ()
    security_updates: bool = False
    pip: tuple[str, ...] = ()
    dotfiles: str | None = None
    # Where a host gets the environment. None is an image's own place.
    prefix: str | None = None
    as_of: str | None = None
    requirements: tuple[str, ...] = ()
    # Packages whose lines in the requirements are passed over.
    without: tuple[str, ...] = ()
    conda: tuple[str, ...] = ()
    steps: tuple[Step, ...] = ()
    env: tuple[str, ...] = ()  # Each is NAME=value.
    files: tuple[str, ...] = ()
    user: str | None = None
    base: str | None = None
    imports: tuple[str, ...] = ()
    tests: tuple[str, ...] = ()

    @property
    def tvm_release(self) -> str | None:
        return self.tvm if self.tvm and re.fullmatch("[0-9.]+", self.tvm) else None

    @property
    def tvm_wheel(self) -> str | None:
        return self.tvm if self.tvm and ".whl" in self.tvm else None

    @property
    def toolkit_is_condas(self) -> bool:
        return self.toolkit.startswith("conda")

    @property
    def has_nvcc(self) -> bool:
        return self.toolkit != "conda"

    @property
    def stack(self) -> Stack:
        return Stack(
            gpus=self.gpus,
            cuda=self.cuda,
            python=self.python,
            torch=self.torch,
            torchvision=self.torchvision,
            numpy=self._lowest_numpy,
            tvm=self.tvm_release,
            own_tvm=self.tvm != self.tvm_release,
            as_of=self.as_of,
            toolkit=self.toolkit,
        )

    @property
    def _lowest_numpy(self) -> str | None:
        bounds = (_NUMPY_BOUND.match(requirement) for requirement in self.pip)
        return max((bound[1] for bound in bounds if bound), key=numbers, default=None)

    def as_data(self) -> SpecData:
        """Defaults are left out, so a key added by a later release changes no spec's hash."""
        return dict(_as_data(self))

    @property
    def sha256(self) -> str:
        return hashlib.sha256(json.dumps(self.as_data(), sort_keys=True).encode()).hexdigest()


def _as_data(value: Any) -> Any:
    if isinstance(value, tuple):
        return [_as_data(item) for item in value]
    if not isinstance(value, Spec | Step):
        return value
    return {
        field.name: _as_data(item)
        for field in fields(value)
        if (item := getattr(value, field.name)) != field.default
    }


def render(data: SpecData) -> str:
    """Spec text that reads back as the same spec."""
    return yaml.safe_dump({"format": FORMAT, **data}, sort_keys=False)
