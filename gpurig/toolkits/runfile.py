"""NVIDIA's runfile installer for CUDA 10."""

from functools import partial
from pathlib import Path

from gpurig.toolkits import nvidia
from gpurig.toolkits.base import InstallerFile

NAME = "runfile"
CUDA = ("10.0", "10.2")
HAS_NVCC = True
SOURCE = InstallerFile(
    partial(nvidia.published, NAME),
    Path(__file__).with_suffix(".sh"),
    nvidia.MOVES,
    # The runfile of 10.0 is written in Perl, later ones load libxml2, and each looks for a gcc.
    tools=("gcc", "libxml2", "perl"),
)
