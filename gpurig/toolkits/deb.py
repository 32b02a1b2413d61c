"""NVIDIA's local .deb repository for CUDA 10."""

from functools import partial
from pathlib import Path

from gpurig.toolkits import nvidia
from gpurig.toolkits.base import InstallerFile

NAME = "deb"
CUDA = ("10.0", "10.2")
HAS_NVCC = True
SOURCE = InstallerFile(
    partial(nvidia.published, NAME),
    Path(__file__).with_suffix(".sh"),
    nvidia.MOVES,
    magic=b"!<arch>\ndebian-binary",
    file_type=".deb",
)
