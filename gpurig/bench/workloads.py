"""Describes the built-in workloads, and reads a user's workload from its file."""

import ast
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from gpurig.spec.problems import quoted
from gpurig.spec.values import BadValue, switch

MOST_SOURCE_BYTES = 200_000


@dataclass(frozen=True)
class Workload:
    name: str
    needs: tuple[str, ...] = ()  # The packages that the target must have.
    default_network: str | None = None
    # The function that reads each option's value. A user's workload accepts any option.
    options: dict[str, Callable[[str], Any]] = field(default_factory=dict)
    source: bytes | None = None  # The code of a user's workload. A built-in one is in the probe.
    typed: str = ""  # The path of that code, as the config gives it.

    def for_case(self, options: Mapping[str, Any]) -> "Workload":
        """The workload itself, or its twin for the framework that the case's options name."""
        framework = options.get("framework") if self.source is None else None
        if framework in (None, "torch"):
            return self
        return replace(self, name=f"{self.name}_{framework}", needs=(framework,))


def whole_number(lowest: int, highest: int) -> Callable[[str], int]:
    """Return a function that reads a whole number within these bounds, or raises BadValue."""

    def read(text: str) -> int:
        if not (
            text.isascii() and text.isdigit() and len(text) < 10 and lowest <= int(text) <= highest
        ):
            raise BadValue(f"{quoted(text)} is out of range.", f"Write {lowest} to {highest}.")
        return int(text)

    return read


def _pass_names(text: str) -> list[str]:
    return [] if text.lower() == "none" else text.replace(",", " ").split()


def _one_of(*choices: str) -> Callable[[str], str]:
    def read(text: str) -> str:
        if text.lower() not in choices:
            raise BadValue(f"{quoted(text)} is not a choice.", f"Write {', '.join(choices)}.")
        return text.lower()

    return read


_HIDDEN = {"hidden": whole_number(1, 16384)}
_SIZE = {"size": whole_number(32, 4096)}
BUILT_IN = {
    workload.name: workload
    for workload in (
        Workload("conv", ("torch",), options={"denormal": switch}),
        Workload(
            "cnn",
            ("torch", "torchvision"),
            "resnet18",
            {**_SIZE, "framework": _one_of("torch", "tensorflow", "mxnet")},
        ),
        Workload("char_rnn", ("torch",), options=_HIDDEN),
        Workload(
            "gluon_rnn", ("mxnet",), options={**_HIDDEN, "cell": _one_of("rnn", "gru", "lstm")}
        ),
        Workload(
            "tvm_cnn",
            ("torch", "torchvision", "onnx", "tvm"),
            "resnet18",
            {**_SIZE, "opt_level": whole_number(0, 3), "passes": _pass_names},
        ),
    )
}


def users_workload(path: Path) -> Workload:
    """Read and check a workload's file. It is never imported here: only the target runs it."""
    try:
        with path.open("rb") as file:
            source = file.read(MOST_SOURCE_BYTES + 1)
        if len(source) > MOST_SOURCE_BYTES:
            raise BadValue(f"{path} is over 200 kB.", "Import its bigger parts from the target.")
        tree = ast.parse(source, str(path))
    except OSError as error:
        raise BadValue(
            f"{path}: {error.strerror}.", "Give a path from the config's folder."
        ) from None
    except (RecursionError, MemoryError):
        raise BadValue(f"{path} is nested too deeply for Python.", "Mend it.") from None
    except (SyntaxError, ValueError) as error:
        raise BadValue(f"{path} is not valid Python: {error}.", "Mend it.") from None
    defined = {node.name for node in tree.body if isinstance(node, ast.FunctionDef)}
    if missing := sorted({"setup", "trial"} - defined):
        problem = f"{path} does not define {' or '.join(missing)}."
        raise BadValue(problem, "It needs `def setup(case)` and `def trial(state)`.")
    return Workload(path.name, source=source)
