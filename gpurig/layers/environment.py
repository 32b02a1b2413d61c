"""The one list of environment variables, and where things lie in an image."""

import shlex
from dataclasses import dataclass

from gpurig.compat.tables import numbers, series
from gpurig.lock.model import Lock
from gpurig.spec.model import IMAGE_PREFIX

PREFIX = IMAGE_PREFIX
COMPILER = f"{PREFIX}/compiler"
CUDA_HOME = "/usr/local/cuda"
CUDA_LIBRARIES = f"{CUDA_HOME}/lib64"
STUBS = f"{CUDA_LIBRARIES}/stubs"
CARRIED_SPEC = f"{PREFIX}/share/gpurig/spec.yaml"
CARRIED_LOCK = f"{PREFIX}/share/gpurig/spec.lock"
TVM_JIT_SWITCH = "TVM_FFI_DISABLE_TORCH_C_DLPACK"

# Kubernetes' device plug-ins mount the host's driver under /usr/local/nvidia. The stubs must
# never be here: a program would load one in place of the driver.
_MOUNTED_DRIVER = ("/usr/local/nvidia/lib", "/usr/local/nvidia/lib64")
LOADER_PATHS = (*_MOUNTED_DRIVER, CUDA_LIBRARIES)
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
    variables = {name: ":".join(folders) for name, folders in layout.search_paths.items()}
    variables["PATH"] += f":{_SYSTEM_PATH}"
    return variables | plain_variables(lock, layout)


def login_script(lock: Lock) -> str:
    """The same variables for login shells, which reset PATH. Values already set are kept."""
    lines = ["# Written by gpurig."]
    for name, value in plain_variables(lock).items():
        lines.append(f'[ -n "${{{name}+set}}" ] || export {name}={shlex.quote(value)}')
    for name, folders in IMAGE_LAYOUT.search_paths.items():
        ours = ":".join(folders)
        prepend = f'export {name}="{ours}${{{name}:+:${name}}}"'
        lines.append(f'case ":${{{name}-}}:" in *:{ours}:*) ;; *) {prepend} ;; esac')
    return "\n".join(lines) + "\n"


def plain_variables(lock: Lock, layout: Layout = IMAGE_LAYOUT) -> dict[str, str]:
    """All but the search paths."""
    # From CUDA 11 on, a program runs on every driver of the same major version.
    major = numbers(lock.cuda)[0]
    lowest_cuda = series(lock.cuda) if major < 11 else f"{major}.0"
    return {
        "CUDA_HOME": layout.cuda_home,
        "CUDA_PATH": layout.cuda_home,
        "CUDA_VERSION": lock.cuda,
        "NVIDIA_VISIBLE_DEVICES": "all",
        "NVIDIA_DRIVER_CAPABILITIES": "compute,utility",
        "NVIDIA_REQUIRE_CUDA": f"cuda>={lowest_cuda}",
        "LANG": "C.UTF-8",
        # Otherwise each import of TVM tries to compile an add-on for torch, fails, and warns.
        TVM_JIT_SWITCH: "1",
    }
