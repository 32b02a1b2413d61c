"""Small projects of our own, as folders, archives and git repositories."""

import os
import subprocess

from tests.support.python_repos import tar_bytes

# The quicker of the two.
SANDBOX = ["--sandbox", "chroot" if os.geteuid() == 0 else "docker"]

CMAKE_PROJECT = {
    "CMakeLists.txt": """\
cmake_minimum_required(VERSION 3.10)
project(triple CXX)
add_library(triple SHARED triple.cc)
add_executable(times3 main.cc)
target_link_libraries(times3 triple)
set_target_properties(times3 PROPERTIES INSTALL_RPATH "${CMAKE_INSTALL_PREFIX}/lib")
install(TARGETS triple times3 LIBRARY DESTINATION lib RUNTIME DESTINATION bin)
""",
    "triple.cc": 'extern "C" int triple(int value) { return 3 * value; }\n',
    "main.cc": """\
#include <cstdlib>
#include <iostream>
extern "C" int triple(int);
int main(int, char **words) { std::cout << triple(std::atoi(words[1])) << "\\n"; }
""",
}

CUDA_EXTENSION = {
    "setup.py": """\
from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CUDAExtension

setup(
    name="squares",
    version="1.0",
    ext_modules=[CUDAExtension("squares", ["bind.cpp", "kernel.cu"], extra_compile_args=["-O0"])],
    cmdclass={"build_ext": BuildExtension},
)
""",
    "kernel.cu": """\
__global__ void square_each(float *values) { values[threadIdx.x] *= values[threadIdx.x]; }
void launch(float *values, int count) { square_each<<<1, count>>>(values); }
""",
    "bind.cpp": """\
#include <Python.h>
#include <ATen/core/Tensor.h>
#include <torch/library.h>

void launch(float *values, int count);

at::Tensor square(const at::Tensor &given) {
    if (!given.is_cuda()) return given.mul(given);
    at::Tensor result = given.clone();
    launch(result.data_ptr<float>(), result.numel());
    return result;
}

TORCH_LIBRARY(squares, library) { library.def("square", square); }

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "squares"};
PyMODINIT_FUNC PyInit_squares() { return PyModule_Create(&definition); }
""",
}

# A build backend that needs nothing, so that a test needs no setuptools.
_BACKEND = """\
import glob, os, zipfile
KIND = "Root-Is-Purelib: true\\nTag: py3-none-any\\n"
def build_wheel(folder, *rest):
    name = "{module}-{version}-py3-none-any.whl"
    with zipfile.ZipFile(os.path.join(folder, name), "w") as wheel:
        for path in glob.glob("{module}/**/*.py", recursive=True):
            wheel.writestr(path, open(path).read())
        wheel.writestr("{info}/METADATA", {metadata!r})
        wheel.writestr("{info}/WHEEL", "Wheel-Version: 1.0\\n" + KIND)
        wheel.writestr("{info}/RECORD", "")
    return name
"""


def package_files(name, version="1.0", requires=(), build_needs=(), code=""):
    """`code` runs as the backend is imported."""
    module = name.replace("-", "_")
    metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
    metadata += "".join(f"Requires-Dist: {it}\n" for it in requires)
    info = f"{module}-{version}.dist-info"
    return {
        "pyproject.toml": f"[build-system]\nrequires = {list(build_needs)}\n"
        'build-backend = "backend"\nbackend-path = ["."]\n',
        "backend.py": f"{code}\n"
        + _BACKEND.format(module=module, version=version, info=info, metadata=metadata),
        f"{module}/__init__.py": f"VERSION = {version!r}\n",
    }


def archive_of(top, files):
    return tar_bytes({f"{top}/{path}": content for path, content in files.items()}, "gz")


def write_files(folder, files):
    for path, content in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder


def git(folder, *arguments, day="2020-01-01"):
    settings = ["user.name=test", "user.email=test", "protocol.file.allow=always"]
    dates = dict.fromkeys(["GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"], f"{day}T12:00:00Z")
    command = ["git", *(word for it in settings for word in ("-c", it)), *map(str, arguments)]
    return subprocess.check_output(command, cwd=folder, env=os.environ | dates, text=True).strip()


def commit(folder, files, day="2020-01-01"):
    write_files(folder, files)
    if not (folder / ".git").exists():
        git(folder, "init", "--quiet", "--initial-branch=main")
    git(folder, "add", "--all")
    git(folder, "commit", "--quiet", "--message", day, day=day)
    return git(folder, "rev-parse", "HEAD")


def output_in(tag, script):
    return subprocess.check_output(["docker", "run", "--rm", tag, "bash", "-c", script], text=True)
