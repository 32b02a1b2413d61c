"""The text of a new spec."""

from collections.abc import Sequence

from gpurig.compat.releases import needs_numpy_1
from gpurig.compat.stack import Stack, driver_range
from gpurig.compat.tvm_rules import wheel_launches_on
from gpurig.spec.model import FORMAT

_COMMENT_COLUMN = 22


def commented_spec(stack: Stack) -> str:
    first, last = driver_range(stack)
    rows = [
        (f"format: {FORMAT}", ""),
        (f"gpus: [{', '.join(stack.gpus)}]", "the result must run on these"),
        (f"cuda: {stack.cuda}", f"needs driver {first} {f'to {last}' if last else 'or later'}"),
        (f"toolkit: {stack.toolkit}", "the CUDA libraries, without nvcc"),
        (f"python: {stack.python}", ""),
    ]
    if stack.torch:
        numpy = "; NumPy is held below 2 for it" if needs_numpy_1(stack.torch) else ""
        rows.append((f"torch: {stack.torch}", f"PyPI's newest that fits{numpy}"))
    if pair := stack.torchvision_release:
        rows.append((f"torchvision: {pair.version}", "pairs with that torch; or none"))
    if stack.tvm:
        where = "" if wheel_launches_on(str(stack.cuda)) else "; on this CUDA it runs on the CPU"
        rows.append((f"tvm: {stack.tvm}", f"Relax, no Relay{where}; or none"))
    rows += [("apt: [git, vim]", "Debian 12 packages"), ("pip: []", "as in [scipy, onnx==1.16.2]")]
    return commented(rows)


def commented(rows: Sequence[tuple[str, str]]) -> str:
    spaced = ((key, " ".join(comment.split())) for key, comment in rows)
    lines = [f"{key:<{_COMMENT_COLUMN}} # {comment}" if comment else key for key, comment in spaced]
    heading = "# After an edit, `gpurig check` judges this file. `gpurig build-image` builds it."
    return "\n".join([heading, *lines]) + "\n"
