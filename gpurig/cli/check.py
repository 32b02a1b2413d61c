from typing import TYPE_CHECKING

from invoke import Context, task

from gpurig.cli import flags
from gpurig.cli.output import Result, reported
from gpurig.findings import has_errors

if TYPE_CHECKING:
    from gpurig.compat.stack import Stack

_VERDICTS = {
    "fits": "These parts fit together.",
    "does-not-fit": "These parts do not fit together.",
    "unknown": "Unknown: the tables cannot judge every part, and found no fault in the rest.",
}


@task(
    auto_shortflags=False,
    iterable=["gpu"],
    help={
        "spec": f"{flags.SPEC} With other flags, only if it is named: they then override it.",
        "gpu": flags.GPU,
        "driver": flags.DRIVER,
        "cuda": "A CUDA release, as in 10.2.",
        "gcc": "The compiler that nvcc would use, as in 8.3.",
        "python": "As in 3.10.",
        "torch": "As in 1.12.1, or 1.12.1+cu113 for one build of it.",
        "torchvision": "As in 0.13.1.",
        "numpy": "As in 1.26.",
        "tvm": "As in 0.27.",
        "json": flags.JSON,
    },
)
def check(
    context: Context,
    spec: str | None = None,
    gpu: list[str] | None = None,
    driver: str | None = None,
    cuda: str | None = None,
    gcc: str | None = None,
    python: str | None = None,
    torch: str | None = None,
    torchvision: str | None = None,
    numpy: str | None = None,
    tvm: str | None = None,
    json: bool = False,
) -> None:
    """Say, offline, whether a spec or some versions fit together, and what to change."""
    with reported(json) as result:
        from gpurig.compat import check as judging
        from gpurig.compat.parsing import with_flags
        from gpurig.compat.stack import Stack

        versions = {"driver": driver, "cuda": cuda, "gcc": gcc, "python": python, "torch": torch}
        versions |= {"torchvision": torchvision, "numpy": numpy, "tvm": tvm}
        stack = Stack()
        if spec is not None or not (gpu or any(it is not None for it in versions.values())):
            from gpurig.spec.load import load_spec
            from gpurig.spec.locate import locate_spec

            path = locate_spec(spec)
            loaded = load_spec(path)
            if loaded.requirements:
                from gpurig.spec.framework_lines import with_requirements

                loaded, requirements = with_requirements(loaded, path.parent)
                result.findings += requirements.findings
            stack = loaded.stack
            result.lines.append(f"Spec: {path}")
        stack = judging.with_full_cuda(with_flags(stack, gpu or (), versions))
        result.findings += judging.check(stack)
        verdict = result.fields["verdict"] = judging.verdict(result.findings)
        _describe(stack, result)
        result.lines.append(_VERDICTS[verdict])


def _describe(stack: "Stack", result: Result) -> None:
    from gpurig.compat.stack import driver_range

    first, last = driver_range(stack)
    cuda = stack.torch_cuda or stack.cuda
    result.fields |= {
        "gpus": [
            {"name": it.name, "sm": it.capability, "drivers": [it.first_driver, it.last_driver]}
            for it in stack.cards
        ],
        "cuda": cuda,
        "drivers": [first, last and str(last)],
    }
    for card in stack.cards:
        until = f"to {card.last_driver}" if card.last_driver else "and later"
        result.lines.append(f"{card}: drivers {card.first_driver} {until}.")
    if cuda and first and not has_errors(result.findings):
        until = f"to {last}" if last else "or later"
        result.lines.append(f"With CUDA {cuda}, use driver {first} {until}.")
