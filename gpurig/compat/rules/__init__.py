"""Pure rules over the tables. An error's remedy is left for `repair` to find."""

from gpurig.compat.rules import cuda, dates, drivers, torch, tvm
from gpurig.compat.stack import Stack
from gpurig.findings import Finding


def faults(stack: Stack) -> list[Finding]:
    """What stops an installation comes before what stops a run."""
    return [
        *torch.package_findings(stack),
        *drivers.findings(stack),
        *torch.card_findings(stack),
        *cuda.findings(stack),
        *tvm.findings(stack),
        *dates.findings(stack),
    ]
