"""Stand-ins for NVIDIA's installers. They take the real flags and make the real layout."""

import hashlib

from gpurig.layers.placeholders import placeholder_library
from gpurig.toolkits import INSTALLERS
from gpurig.versions import series
from tests.support.debian_repo import deb_bytes
from tests.support.python_repos import tar_bytes

_DRIVER_LIBRARY = "usr/lib/x86_64-linux-gnu/libcuda.so.440.33.01"
_SYSTEM_FOLDERS = ("usr/lib/x86_64-linux-gnu", "usr/include")
_NVCC = """\
#!/bin/sh
[ "$1" = --version ] || {{ echo "This stand-in cannot compile." >&2; exit 1; }}
echo "Cuda compilation tools, release {release}, V{version}"
"""
_RUNFILE = """\
#!/bin/sh
refuse() {{ echo "$1" >/var/log/cuda-installer.log; echo "See the log for details."; exit 1; }}
{needs} || refuse "a tool that this installer needs is missing"
for flag; do
    case $flag in
    --silent) silent=1 ;;
    --toolkit) toolkit=1 ;;
    --driver) driver=1 ;;
    --override) override=1 ;;
    --samples | --no-opengl-libs | --tmpdir=*) ;;
    *) refuse "Unknown option: $flag" ;;
    esac
done
[ "$silent" ] || refuse "It would ask questions"
[ "$override" ] || refuse "unsupported compiler version: 12.2.0. Use --override"
[ "$toolkit" ] || driver=1
[ -z "$driver" ] || refuse "It would install the driver"
sed '1,/^PAYLOAD$/d' "$0" | tar -x --keep-directory-symlink -C /
exit
PAYLOAD
"""
_NEEDS_PERL = "dpkg -s perl gcc >/dev/null"
_NEEDS_LIBXML = "dpkg -s libxml2 gcc >/dev/null"


def toolkit_parts(version, libraries=None):
    """The files of each of NVIDIA's packages. `libraries` are real ones, by name, to include."""
    release = series(version)
    home, is_flat = f"usr/local/cuda-{release}", release == "10.0"
    target = home if is_flat else f"{home}/targets/x86_64-linux"
    lib = f"{target}/{'lib64' if is_flat else 'lib'}"
    blas_lib, blas_include = (lib, f"{home}/include") if is_flat else _SYSTEM_FOLDERS
    if libraries is None:
        libraries = _library("libcudart", release, version)
        libraries |= _library("libcublas", release if is_flat else "10", version)
    placed = {
        name: blas_lib if "blas" in name else f"{home}/nvvm/lib64" if "nvvm" in name else lib
        for name in libraries
    }
    files = {f"{placed[name]}/{name}": content for name, content in libraries.items()}
    blas = {path: files.pop(path) for path in list(files) if "blas" in path}
    folders = {"lib64": ("link", "targets/x86_64-linux/lib")}
    folders |= {"include": ("link", "targets/x86_64-linux/include")}
    dashed = release.replace(".", "-")
    return {
        f"cuda-cudart-dev-{dashed}": files
        | {f"{target}/include/cuda_runtime.h": "/* runtime */"}
        | {f"{lib}/stubs/libcuda.so": "/* stub */"}
        | ({} if is_flat else {f"{home}/{name}": link for name, link in folders.items()}),
        f"cuda-cublas-{dashed}" if is_flat else "libcublas-dev": blas
        | {f"{blas_include}/cublas_v2.h": "/* blas */"},
        f"cuda-nvcc-{dashed}": {
            f"{home}/bin/nvcc": _NVCC.format(release=release, version=version),
            f"{home}/nvvm/libdevice/libdevice.10.bc": "bitcode",
        },
        f"cuda-license-{dashed}": {
            f"{home}/version.txt": f"CUDA Version {version}\n",
            f"{home}/doc/EULA.txt": "terms",
        },
        f"cuda-nsight-{dashed}": {f"{home}/bin/nsight": "#!", f"{home}/libnsight/a.jar": "java"},
        f"cuda-samples-{dashed}": {f"{home}/samples/Makefile": "all:"},
    }


def _library(name, soname, version):
    return {
        f"{name}.so.{version}": placeholder_library(f"{name}.so.{soname}"),
        f"{name}.so.{soname}": ("link", f"{name}.so.{version}"),
        f"{name}.so": ("link", f"{name}.so.{soname}"),
    }


def runfile(version, libraries=None):
    files = {
        path: it for part in toolkit_parts(version, libraries).values() for path, it in part.items()
    }
    files["usr/local/cuda"] = ("link", f"/usr/local/cuda-{series(version)}/")
    script = _RUNFILE.format(needs=_NEEDS_PERL if version.startswith("10.0") else _NEEDS_LIBXML)
    return script.encode() + tar_bytes(files)


def local_repository(version, libraries=None):
    packages = toolkit_parts(version, libraries)
    packages |= {"libnvidia-compute-440": {_DRIVER_LIBRARY: "driver"}, "cuda-drivers": {}}
    folder = f"var/cuda-repo-{series(version).replace('.', '-')}-local-{version}-440.33.01"
    inner = {
        f"{folder}/{name}_{version}-1_amd64.deb": deb_bytes(
            name, version, files=it, postinst="false"
        )
        for name, it in packages.items()
    }
    return deb_bytes(
        "cuda-repo-ubuntu1804", "1.0-1", files=inner | {f"{folder}/7fa2af80.pub": "key"}
    )


def publish(mirror, kind, version, libraries=None):
    """Puts the stand-in where NVIDIA's would be, and returns its path and sha256."""
    content = (runfile if kind == "runfile" else local_repository)(version, libraries)
    path = mirror / INSTALLERS[kind].find(version).path
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return path, hashlib.sha256(content).hexdigest()
