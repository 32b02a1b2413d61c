"""The target that is an image, unpacked into a scratch folder and entered with chroot."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from subprocess import CompletedProcess

from gpurig.image.oci import Image
from gpurig.sandbox.chroot import run_in_chroot, unpacked
from gpurig.target.base import TIME_LIMIT_SECONDS, time_limited


@dataclass(frozen=True)
class ChrootTarget:
    root: Path
    environment: dict[str, str]
    why_no_gpu: str | None = "a chroot has no GPU"

    def run(
        self, command: Sequence[str], user: int = 0, seconds: int = TIME_LIMIT_SECONDS
    ) -> CompletedProcess[str]:
        variables = {"HOME": "/" if user else "/root"} | self.environment
        env = [
            "/usr/bin/env",
            "-i",
            "--",
            *(f"{name}={value}" for name, value in variables.items()),
        ]
        return run_in_chroot(self.root, [*env, *time_limited(command, seconds)], user)


@contextmanager
def chroot_target(image: Image) -> Iterator[ChrootTarget]:
    with unpacked(image.layers) as root:
        yield ChrootTarget(root, image.environment)
