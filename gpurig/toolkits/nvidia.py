"""What NVIDIA's two kinds of installer share: the table of their files, and their layout."""

import tomllib
from functools import cache
from pathlib import Path

from gpurig.toolkits.base import Moves, PublishedInstaller

_HOME = r"usr/local/cuda-[0-9.]+"
_TARGET = rf"{_HOME}/(?:targets/x86_64-linux/)?"
MOVES: Moves = (
    (rf"{_HOME}/(?:doc/)?EULA\.txt", "EULA.txt"),
    # Graphical tools, examples, the forward-compatible driver, and the uninstaller with its lists.
    (rf"{_HOME}/(?i:(?:lib)?nsight.*|libnvvp|jre|doc|samples|compat|extras/demo_suite)/.*", ""),
    (rf"{_HOME}/bin/(?:.*nsight.*|nsys.*|nvvp|computeprof|.*uninstall.*|.*samples.*)", ""),
    (rf"{_HOME}/nvvm/lib64/(.+)", r"lib64/\1"),
    (rf"{_TARGET}lib(?:64)?/(.+)", r"lib64/\1"),
    (rf"{_TARGET}([^/]+/.+|version\.txt)", r"\1"),
    # From 10.1 on, cuBLAS goes among the system's own files.
    (r"usr/lib(?:64|/x86_64-linux-gnu)/((?:stubs/)?lib(?:cublas|nvblas)[^/]*)", r"lib64/\1"),
    (r"usr/include/((?:cublas|nvblas)[^/]*)", r"include/\1"),
)


@cache
def published(kind: str) -> list[PublishedInstaller]:
    """NVIDIA's files of one kind, oldest first."""
    table = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
    return [
        PublishedInstaller(version, table["site"][row["site"]], row["path"], row.get("sha256"))
        for version, row in table[kind].items()
    ]
