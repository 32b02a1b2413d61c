"""The list of places that a CUDA toolkit can come from. A spec's `toolkit` key names one."""

from gpurig.toolkits import conda, conda_devel, deb, debian, runfile
from gpurig.toolkits.base import DebianPackages, InstallerFile, Toolkit

# When `check` has to suggest another source with nvcc, it takes the first that has the CUDA.
_MEMBERS: tuple[Toolkit, ...] = (conda, conda_devel, runfile, deb, debian)

TOOLKITS = {it.NAME: it for it in _MEMBERS}
DEFAULT_TOOLKIT = conda.NAME
# The members of two kinds, by name.
INSTALLERS = {it.NAME: it.SOURCE for it in _MEMBERS if isinstance(it.SOURCE, InstallerFile)}
DEBIAN_SOURCES = {it.NAME: it.SOURCE for it in _MEMBERS if isinstance(it.SOURCE, DebianPackages)}


def needs_debs(name: str) -> bool:
    """Whether a lock pins Debian packages for this toolkit, as its parts or its tools."""
    return name in DEBIAN_SOURCES or (name in INSTALLERS and bool(INSTALLERS[name].tools))
