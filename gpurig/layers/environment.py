"""The one list of environment variables, and where things lie in an image."""

from __future__ import annotations

import re
import shlex
from dataclasses import dataclass
from typing import TYPE_CHECKING

from gpurig.compat.cards import capability
from gpurig.compat.cuda import cuda_release
from gpurig.frameworks import enabled_frameworks
from gpurig.spec.model import CUDA_HOME as CUDA_HOME
from gpurig.spec.model import IMAGE_PREFIX
from gpurig.versions import numbers, series

if TYPE_CHECKING:
    from gpurig.lock.model import Lock

PREFIX = IMAGE_PREFIX
COMPILER = f"{PREFIX}/compiler"
PROJECT = f"{PREFIX}/project"
BUILD_TOOLS = f"{PREFIX}/build-tools"  # Only while a step runs.
CUDA_LIBRARIES = f"{CUDA_HOME}/lib64"
STUBS = f"{CUDA_LIBRARIES}/stubs"
CARRIED_SPEC = f"{PREFIX}/share/gpurig/spec.yaml"
CARRIED_LOCK = f"{PREFIX}/share/gpurig/spec.lock"

# Kubernetes' device plug-ins mount the host's driver under /usr/local/nvidia. The stubs must
# never be here: a program would load one in place of the driver.
_MOUNTED_DRIVER = ("/usr/local/nvidia/lib", "/usr/local/nvidia/lib64")
LOADER_PATHS = (*_MOUNTED_DRIVER, CUDA_LIBRARIES)
_PLACE = re.compile(r"\$(?:(PREFIX|PROJECT|CUDA_HOME)\b|\{(PREFIX|PROJECT|CUDA_HOME)\})")
_SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


@dataclass(frozen=True)
class Layout:
    """Where an environment will run. Its layers always use an image's paths, whatever the prefix.

    A host moves them to `prefix` and `cuda_home`, so only what files say inside depends on this.
    """

    prefix: str = PREFIX

    @property
    def is_default(self) -> bool:
        return self.prefix == PREFIX

    @property
    def cuda_home(self) -> str:
        return CUDA_HOME if self.is_default else f"{self.prefix}/cuda"

    def moved(self, path: str) -> str:
        """Where a path of the image ends up."""
        for old, new in ((PREFIX, self.prefix), (CUDA_HOME, self.cuda_home)):
            if f"{path}/".startswith(f"{old}/"):
                return new + path.removeprefix(old)
        return path

    @property
    def search_paths(self) -> dict[str, tuple[str, ...]]:
        return {
            "PATH": (f"{self.prefix}/bin", "/usr/local/nvidia/bin", f"{self.cuda_home}/bin"),
            "LD_LIBRARY_PATH": (*_MOUNTED_DRIVER, self.moved(CUDA_LIBRARIES)),
            "LIBRARY_PATH": (self.moved(STUBS),),
        }


IMAGE_LAYOUT = Layout()


def site_packages(python: str) -> str:
    return f"{PREFIX}/lib/python{series(python)}/site-packages"


def environment(lock: Lock, layout: Layout = IMAGE_LAYOUT) -> dict[str, str]:
    variables = {name: ":".join(folders) for name, folders in search_paths(lock, layout).items()}
    variables["PATH"] += f":{_SYSTEM_PATH}"
    return variables | plain_variables(lock, layout)


def search_paths(lock: Lock, layout: Layout = IMAGE_LAYOUT) -> dict[str, tuple[str, ...]]:
    """The layout's, after the folders that the spec's `env` gives each."""
    own = _own_variables(lock, layout)
    return {
        name: (*filter(None, own.get(name, "").split(":")), *folders)
        for name, folders in layout.search_paths.items()
    }


def _own_variables(lock: Lock, layout: Layout) -> dict[str, str]:
    """A variable's mention of itself, as in PATH=bin:$PATH, stands for nothing."""
    places = {"PREFIX": layout.prefix, "PROJECT": layout.moved(PROJECT)}
    places["CUDA_HOME"] = layout.cuda_home
    variables = {}
    for name, _, value in (pair.partition("=") for pair in lock.listed("env")):
        parts = (part for part in value.split(":") if part not in (f"${name}", f"${{{name}}}"))
        variables[name] = _PLACE.sub(lambda it: places[it[1] or it[2]], ":".join(parts))
    return variables


def build_variables(lock: Lock, layout: Layout, with_nvcc: bool) -> dict[str, str]:
    """For a package's build. The spec's `env` is left out, or each edit would rebuild them all."""
    variables = environment(lock.model_copy(update={"spec": {}}), layout)
    variables |= {"PREFIX": layout.prefix, "LC_ALL": "C.UTF-8", "PYTHONDONTWRITEBYTECODE": "1"}
    variables |= {"PIP_NO_INDEX": "1", "PIP_DISABLE_PIP_VERSION_CHECK": "1"}
    if numbers(lock.python) < (3, 8):
        # Its own link command has --sysroot=/, under which conda's gcc finds no C library.
        libraries = f"{layout.prefix}/lib"
        variables["LDSHARED"] = f"gcc -pthread -shared -L{libraries} -Wl,-rpath={libraries}"
    if not with_nvcc or not (known := cuda_release(lock.cuda)):
        return variables
    # The sandbox has no card that a build could ask.
    cards = {min(capability(card), known.highest_sm) for card in lock.gpus} or {known.highest_sm}
    for framework in enabled_frameworks(lock.features):
        variables |= framework.extension_variables(sorted(cards))
    return variables | {"CUDAARCHS": ";".join(map(str, sorted(cards)))}


def step_variables(lock: Lock, layout: Layout) -> dict[str, str]:
    tools = layout.moved(BUILD_TOOLS)
    variables = build_variables(lock, layout, lock.compiler is not None)
    variables |= {"CMAKE_PREFIX_PATH": f"{layout.prefix}:{tools}", "TOOLS": tools}
    # pip reads this one the wrong way round: 0 turns isolation off, which would need a network.
    variables |= {"PIP_NO_BUILD_ISOLATION": "0"} | environment(lock, layout)
    variables["PATH"] = variables["PATH"].replace(_SYSTEM_PATH, f"{tools}/bin:{_SYSTEM_PATH}")
    return variables


def login_script(lock: Lock) -> str:
    """The same variables for login shells, which reset PATH. Values already set are kept."""
    lines = ["# Written by gpurig."]
    for name, value in plain_variables(lock).items():
        lines.append(f'[ -n "${{{name}+set}}" ] || export {name}={shlex.quote(value)}')
    for name, folders in search_paths(lock).items():
        ours = re.sub(r'[$`"\\]', r"\\\g<0>", ":".join(folders))
        pattern = shlex.quote(":".join(folders))
        prepend = f'export {name}="{ours}${{{name}:+:${name}}}"'
        lines.append(f'case ":${{{name}-}}:" in *:{pattern}:*) ;; *) {prepend} ;; esac')
    return "\n".join(lines) + "\n"


def plain_variables(lock: Lock, layout: Layout = IMAGE_LAYOUT) -> dict[str, str]:
    """All but the search paths."""
    # From CUDA 11 on, a program runs on every driver of the same major version.
    major = numbers(lock.cuda)[0]
    lowest_cuda = series(lock.cuda) if major < 11 else f"{major}.0"
    own = _own_variables(lock, layout)
    return {
        "CUDA_HOME": layout.cuda_home,
        "CUDA_PATH": layout.cuda_home,
        "CUDA_VERSION": lock.cuda,
        "NVIDIA_VISIBLE_DEVICES": "all",
        "NVIDIA_DRIVER_CAPABILITIES": "compute,utility",
        "NVIDIA_REQUIRE_CUDA": f"cuda>={lowest_cuda}",
        "LANG": "C.UTF-8",
        **dict(pair for it in enabled_frameworks(lock.features) for pair in it.variables.items()),
        **{name: it for name, it in own.items() if name not in layout.search_paths},
    }
