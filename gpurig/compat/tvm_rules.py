"""What a TVM release needs, and what it can do."""

from collections.abc import Iterator

from gpurig.compat.stack import Stack
from gpurig.compat.tables import load_derived, load_table
from gpurig.findings import Finding
from gpurig.findings.messages import mismatch, unknown
from gpurig.versions import newest_of, numbers, series, within


def tvm_wheels() -> list[str]:
    """Oldest first."""
    return list(load_derived("wheels")["apache-tvm"])


def oldest_python(tvm: str) -> str:
    rows = load_table("tvm")["python"]
    return str(rows[max((row for row in rows if numbers(row) <= numbers(tvm)), key=numbers)])


def wheel_launches_on(cuda: str) -> bool:
    return numbers(cuda)[0] == numbers(load_table("tvm")["wheels_launch_from_cuda"])[0]


def findings(stack: Stack) -> Iterator[Finding]:
    tvm, facts, wheels = stack.tvm, load_table("tvm"), tvm_wheels()
    if stack.own_tvm:
        return
    if tvm is None:
        needed = oldest_python(wheels[0])
        if stack.is_spec and stack.python and numbers(stack.python) < numbers(needed):
            problem = f"No TVM wheel exists for Python {stack.python}: they start at {needed}."
            yield Finding("tvm-unavailable", "note", problem, "If you need TVM, use cuda10.2.")
        return
    has_wheel = any(within(wheel, tvm) for wheel in wheels)
    if stack.is_spec and not has_wheel and numbers(tvm) < numbers(wheels[-1]):
        problem = f"Apache publishes no wheel of TVM {tvm}. Its wheels have Relax but no Relay."
        yield mismatch(
            "no-such-build", problem, f"No matching distribution found for apache-tvm=={tvm}"
        )
        return
    if not numbers(facts["oldest"]) <= numbers(tvm) <= newest_of(series(wheels[-1])):
        yield unknown(f"TVM {tvm}")
        return
    if stack.python and numbers(stack.python) < numbers(oldest_python(tvm)):
        problem = f"TVM {tvm} needs Python {oldest_python(tvm)} or later, not {stack.python}."
        yield mismatch("python-mismatch", problem, "No matching distribution found for apache-tvm")
        return
    yield from _wheel_findings(stack, tvm) if has_wheel else _source_findings(stack, tvm)
    if not stack.is_spec and numbers(tvm) > newest_of(facts["last_with_relay"]):
        yield Finding(
            "tvm-relay-missing",
            "note",
            f"TVM {tvm} has Relax but no Relay: \"cannot import name 'relay' from 'tvm'\".",
            f"For Relay, build TVM {facts['last_with_relay']} or earlier from source.",
        )


def _wheel_findings(stack: Stack, tvm: str) -> Iterator[Finding]:
    cuda = stack.cuda or stack.torch_cuda
    if cuda is None or not wheel_launches_on(cuda):
        needed = numbers(load_table("tvm")["wheels_launch_from_cuda"])[0]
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


def _source_findings(stack: Stack, tvm: str) -> Iterator[Finding]:
    facts = load_table("tvm")
    relay = " It has Relay." if numbers(tvm) <= newest_of(facts["last_with_relay"]) else ""
    yield Finding(
        "tvm-from-source",
        "note",
        f"Apache publishes no wheel of TVM {tvm}.{relay}",
        "Build it from source with USE_CUDA=ON. It calls nvcc when it runs.",
    )
    if numbers(stack.numpy or "1") >= (2,) and numbers(tvm) <= newest_of(
        facts["last_without_numpy_2"]
    ):
        problem = f"TVM {tvm} needs NumPy 1, not {stack.numpy}."
        yield mismatch("numpy-abi", problem, "`np.float_` was removed in the NumPy 2.0 release")
    if numbers(stack.cuda or "11") < (11,) and numbers(tvm) > newest_of(
        facts["last_known_with_nvcc_10"]
    ):
        remedy = (
            f"TVM {facts['last_known_with_nvcc_10']} and earlier compile no CUDA as they build."
        )
        yield unknown(f"whether TVM {tvm} builds with nvcc {stack.cuda}", remedy)
