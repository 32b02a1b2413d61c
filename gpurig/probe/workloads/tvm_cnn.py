"""The `cnn` workload's network, compiled by TVM by way of ONNX, and compared with PyTorch."""

import inspect
import io
from types import SimpleNamespace
from typing import Any, Dict

import onnx
import torch
import tvm
from tvm import relax
from tvm.relax.frontend.onnx import from_onnx
from tvm.s_tir import dlight

from ..trial import Unsupported
from . import cnn

# Every module needs these passes. TVM's default pipeline does the rest of the lowering.
_REQUIRED = ("DecomposeOpsForInference", "LegalizeOps")
_FUSING = ("AnnotateTIROpPattern", "FoldConstant", "FuseOps", "FuseTIR")
_TOLERANCE = 1e-3


def setup(case: Any) -> Any:
    if case.device != "cpu" and not tvm.runtime.enabled("cuda"):
        raise Unsupported("TVM's CUDA runtime does not load here, since it needs CUDA 13")
    reference = cnn.setup(SimpleNamespace(**dict(vars(case), device="cpu")))
    exported = io.BytesIO()
    has_dynamo = "dynamo" in inspect.signature(torch.onnx.export).parameters
    options = {"dynamo": False} if has_dynamo else {}
    torch.onnx.export(reference.model, (reference.images,), exported, opset_version=13, **options)

    device = tvm.cpu() if case.device == "cpu" else tvm.cuda(int(case.device.partition(":")[2]))
    compiled = _compiled(from_onnx(onnx.load_from_string(exported.getvalue())), case, device)
    images = tvm.runtime.tensor(reference.images.numpy(), device)
    state = SimpleNamespace(run=relax.VirtualMachine(compiled, device)["main"], images=images)
    state.device, state.parameters = device, cnn.details(reference)

    expected = cnn.trial(reference).numpy()
    state.error = float(abs(trial(state).numpy() - expected).max() / abs(expected).max())
    if not state.error <= _TOLERANCE:
        raise ArithmeticError(f"TVM's output is off by {state.error:.3g} of PyTorch's")
    return state


def _compiled(module: Any, case: Any, device: Any) -> Any:
    on_cpu, level = case.device == "cpu", case.options.get("opt_level", 3)
    target = tvm.target.Target("llvm") if on_cpu else tvm.target.Target.from_device(device)
    names = [*_REQUIRED, *case.options.get("passes", _FUSING if level else ())]
    passes = [getattr(relax.transform, name)() for name in names]
    if not on_cpu:
        rules = (
            dlight.gpu.Matmul,
            dlight.gpu.Reduction,
            dlight.gpu.GeneralReduction,
            dlight.gpu.Fallback,
        )
        passes.append(dlight.ApplyDefaultSchedule(*(rule() for rule in rules)))
    with target, tvm.transform.PassContext(opt_level=level):
        return tvm.compile(tvm.transform.Sequential(passes)(module), target=target)


def trial(state: Any) -> Any:
    output = state.run(state.images)
    state.device.sync()
    return output


def details(state: Any) -> Dict[str, Any]:
    return dict(state.parameters, error_against_pytorch=f"{state.error:.1e}")
