"""Apache TVM. It has one wheel for every CUDA, so it has rules of its own and no catalog."""

from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from types import MappingProxyType
from typing import Any

from gpurig.findings import Finding
from gpurig.findings.messages import mismatch, unknown
from gpurig.frameworks.base import Binaries, DeviceScript, Framework, Package, Patch, Software
from gpurig.frameworks.tables import device_source, framework_table, published_wheels
from gpurig.versions import newest_of, numbers, series, within

TVM_JIT_SWITCH = "TVM_FFI_DISABLE_TORCH_C_DLPACK"
_JIT_CALL = b"    _FASTER_DLPACK_EXTENSION = load_torch_c_dlpack_extension()\n"
_JIT_CALL_GUARDED = f"""\
    _FASTER_DLPACK_EXTENSION = None  # gpurig added this line and the next.
    if os.environ.get("{TVM_JIT_SWITCH}", "0") == "0":
        _FASTER_DLPACK_EXTENSION = load_torch_c_dlpack_extension()
""".encode()

_table = partial(framework_table, "tvm")


def tvm_wheels() -> list[str]:
    """The releases that have a wheel on PyPI, oldest first."""
    return list(published_wheels()["apache-tvm"])


def oldest_python(tvm: str) -> str:
    rows = _table()["python"]
    return str(rows[max((row for row in rows if numbers(row) <= numbers(tvm)), key=numbers)])


def wheel_launches_on(cuda: str) -> bool:
    """Whether the published wheels can launch a kernel with this CUDA's runtime."""
    return numbers(cuda)[0] == numbers(_table()["wheels_launch_from_cuda"])[0]


def _has_wheel(tvm: str) -> bool:
    return any(within(wheel, tvm) for wheel in tvm_wheels())


def _is_at_most(tvm: str, limit: str) -> bool:
    """Whether a release is no later than the one that the table gives under that name."""
    return numbers(tvm) <= newest_of(_table()[limit])


def _guard_jit_build(module: Path) -> None:
    """TVM compiles an add-on for torch in two places, and this one ignores the switch."""
    source = module.read_bytes()
    if b"\nimport os\n" in source:
        module.write_bytes(source.replace(_JIT_CALL, _JIT_CALL_GUARDED, 1))


def _launch_note(how: str) -> Finding:
    return Finding("tvm-launch", "note", f"TVM's kernel was {how}.", "Nothing needs to change.")


def _runtime_missing(path: str, runtime: str, cuda: str) -> Finding:
    return Finding(
        "tvm-cuda-runtime",
        "warning",
        f"TVM's own CUDA runtime needs CUDA {cuda.removesuffix('.0')}: the loader finds no "
        f"{runtime} for {path}. TVM runs on the CPU and generates GPU code, but cannot launch it.",
        "Run GPU work through PyTorch, or use that CUDA.",
    )


class Tvm(Framework):
    title = "TVM"
    package = Package(
        key="tvm",
        distribution="apache-tvm",
        label="TVM",
        example="0.27",
        allows_custom_build=True,
        lookalikes=r"tvm|tlcpack.*|apache-tvm-cu.*",
        publisher="Apache",
    )
    script = DeviceScript(partial(device_source, "tvm"), ("tvm",), notes={"tvm": _launch_note})
    binaries = Binaries(
        optional=r"/libtvm_runtime_cuda[^/]*$",
        compiled_symbols=(b"__tvm_dev_mblob", b"__tvm_ffi__library_bin"),
        without_runtime={"/libtvm_runtime_cuda.so": _runtime_missing},
        role=("tvm", r"(apache-)?tvm.*"),
    )
    patches = (Patch("tvm-jit-switch", "tvm/relax/base_py_module.py", _guard_jit_build),)
    # Without this, each import of TVM tries to compile an add-on for torch, fails, and warns.
    variables = MappingProxyType({TVM_JIT_SWITCH: "1"})

    def needs_numpy_1(self, release: str) -> bool:
        return _is_at_most(release, "last_without_numpy_2")

    def oldest_python(self, release: str) -> str | None:
        return oldest_python(release) if numbers(release) >= numbers(_table()["oldest"]) else None

    def nearest_installable(self, release: str) -> str:
        later = [wheel for wheel in tvm_wheels() if numbers(wheel) > numbers(release)]
        return series(later[0]) if later and not _has_wheel(release) else release

    def suggestion(self, stack: Software) -> tuple[str, str] | None:
        release = series(tvm_wheels()[-1])
        if numbers(str(stack.python)) < numbers(oldest_python(release)):
            return None
        where = "" if wheel_launches_on(str(stack.cuda)) else "; on this CUDA it runs on the CPU"
        return release, f"Relax, no Relay{where}; or none"

    def findings(self, stack: Software) -> Iterator[Finding]:
        if release := stack.version(self.name):
            yield from _release_findings(stack, release)
            return
        needed = oldest_python(tvm_wheels()[0])
        if stack.is_spec and stack.python and numbers(stack.python) < numbers(needed):
            problem = f"No TVM wheel exists for Python {stack.python}: they start at {needed}."
            yield Finding("tvm-unavailable", "note", problem, "If you need TVM, use cuda10.2.")

    def project_findings(self, imported: Mapping[str, tuple[Path, int]]) -> Iterator[Finding]:
        def place_of(module: str) -> tuple[str, int] | None:
            places = (it for name, it in imported.items() if f"{name}.".startswith(f"{module}."))
            return next(((str(path), line) for path, line in places), None)

        last = _table()["last_with_relay"]
        remedy = f"Give the tvm key a wheel of TVM {last} or earlier, or a step that builds it."
        if place := place_of("tvm.relay"):
            problem = "The project imports tvm.relay, which no published apache-tvm wheel has."
            yield Finding("tvm-relay-missing", "warning", problem, remedy, *place)
        elif place := place_of("tvm"):
            problem = (
                "The project imports tvm. The published wheels are far later, with another "
                "interface."
            )
            yield Finding("tvm-unavailable", "warning", problem, remedy, *place)

    def live_findings(self, facts: Mapping[str, Any], has_driver: bool) -> Iterator[Finding]:
        # TVM's CUDA runtime cannot load without a driver, so its absence then proves nothing.
        if has_driver and not facts["tvm_cuda"]:
            problem = f"TVM {facts['tvm']} has no CUDA runtime here, and runs on the CPU only."
            yield Finding("tvm-without-cuda", "warning", problem, "")
        if not facts["relay"]:
            yield Finding("tvm-relay-missing", "note", f"TVM {facts['tvm']} has no Relay.", "")


def _release_findings(stack: Software, tvm: str) -> Iterator[Finding]:
    newest = tvm_wheels()[-1]
    if stack.is_spec and not _has_wheel(tvm) and numbers(tvm) < numbers(newest):
        problem = f"Apache publishes no wheel of TVM {tvm}. Its wheels have Relax but no Relay."
        symptom = f"No matching distribution found for apache-tvm=={tvm}"
        yield mismatch("no-such-build", problem, symptom)
        return
    if not numbers(_table()["oldest"]) <= numbers(tvm) <= newest_of(series(newest)):
        yield unknown(f"TVM {tvm}")
        return
    if stack.python and numbers(stack.python) < numbers(oldest_python(tvm)):
        problem = f"TVM {tvm} needs Python {oldest_python(tvm)} or later, not {stack.python}."
        yield mismatch("python-mismatch", problem, "No matching distribution found for apache-tvm")
        return
    yield from _wheel_findings(stack, tvm) if _has_wheel(tvm) else _source_findings(stack, tvm)
    if not stack.is_spec and not _is_at_most(tvm, "last_with_relay"):
        yield Finding(
            "tvm-relay-missing",
            "note",
            f"TVM {tvm} has Relax but no Relay: \"cannot import name 'relay' from 'tvm'\".",
            f"For Relay, build TVM {_table()['last_with_relay']} or earlier from source.",
        )


def _wheel_findings(stack: Software, tvm: str) -> Iterator[Finding]:
    cuda = stack.cuda or stack.runtime_cuda
    if cuda is None or not wheel_launches_on(cuda):
        needed = numbers(_table()["wheels_launch_from_cuda"])[0]
        yield Finding(
            "tvm-cuda-runtime",
            "note",
            f"On CUDA {cuda or f'before {needed}'}, TVM {tvm} runs on the CPU and generates GPU "
            f"code, but cannot launch it: its CUDA runtime needs CUDA {needed}."
            + (" It has Relax but no Relay." if stack.is_spec else ""),
            "Run GPU work through PyTorch.",
        )
    elif stack.is_spec:
        problem = f"TVM {tvm} has Relax but no Relay."
        yield Finding("tvm-relay-missing", "note", problem, "Port code that imports tvm.relay.")


def _source_findings(stack: Software, tvm: str) -> Iterator[Finding]:
    relay = " It has Relay." if _is_at_most(tvm, "last_with_relay") else ""
    yield Finding(
        "tvm-from-source",
        "note",
        f"Apache publishes no wheel of TVM {tvm}.{relay}",
        "Build it from source with USE_CUDA=ON. It calls nvcc when it runs.",
    )
    if numbers(stack.numpy or "1") >= (2,) and _is_at_most(tvm, "last_without_numpy_2"):
        problem = f"TVM {tvm} needs NumPy 1, not {stack.numpy}."
        yield mismatch("numpy-abi", problem, "`np.float_` was removed in the NumPy 2.0 release")
    if numbers(stack.cuda or "11") < (11,) and not _is_at_most(tvm, "last_known_with_nvcc_10"):
        last = _table()["last_known_with_nvcc_10"]
        remedy = f"TVM {last} and earlier compile no CUDA as they build."
        yield unknown(f"whether TVM {tvm} builds with nvcc {stack.cuda}", remedy)
