"""One 3x3 convolution, profiled. With `denormal`, its inputs are too small for a normal float."""

from types import SimpleNamespace
from typing import Any, Dict

import torch

_DENORMAL = 1e-39


def setup(case: Any) -> Any:
    torch.manual_seed(0)
    scale = _DENORMAL if case.options.get("denormal") else 1
    images = (torch.rand(case.batch_size, 16, 32, 32) * scale).to(case.device)
    return SimpleNamespace(images=images, filters=torch.randn(16, 16, 3, 3).to(case.device))


def trial(state: Any) -> None:
    torch.nn.functional.conv2d(state.images, state.filters, padding=1)


def details(state: Any) -> Dict[str, Any]:
    """Return the five slowest operators of one more run.

    The timed runs are not profiled, because the profiler would slow them.
    """
    profiler, on_gpu = torch.autograd.profiler.profile, state.images.is_cuda
    has_use_device = "use_device" in profiler.__init__.__code__.co_varnames
    options: Dict[str, Any] = {"use_device": "cuda"} if has_use_device else {"use_cuda": True}
    with profiler(**(options if on_gpu else {})) as profile:
        trial(state)
    events = sorted(profile.key_averages(), key=lambda event: -_microseconds(event, on_gpu))
    return {
        "profile": "; ".join(f"{it.key} {_microseconds(it, on_gpu):.0f} us" for it in events[:5])
    }


def _microseconds(event: Any, on_gpu: bool) -> float:
    names = ("device_time_total", "cuda_time_total") if on_gpu else ("cpu_time_total",)
    return float(next(getattr(event, name) for name in names if hasattr(event, name)))
