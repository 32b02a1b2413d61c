"""The flags and the output of `gpurig audit`."""

from typing import TYPE_CHECKING

from invoke import Context, task

from gpurig.cli import flags
from gpurig.cli.output import aligned, reported
from gpurig.findings import has_errors

if TYPE_CHECKING:
    from gpurig.audit.report import Audit

_CELLS = {"native": "native", "jit": "JIT", "cannot-run": "NO"}
# Well-known cards, which are shown as examples of each compute capability.
_FAMILIAR = (
    "k520 k20 k40 k80 m10 m60 p100 p40 gtx1080ti v100 t4 rtx2080ti a100 a10g rtx3090 l4 l40s "
    "rtx4090 h100 h200 b200 b300 rtx5090 gb10"
)


@task(
    auto_shortflags=False,
    iterable=["gpu"],
    help={
        "image": "A tag, an archive or an OCI layout. Default: the default spec's image.",
        "path": "A folder, a wheel or a library.",
        "gpu": f"{flags.GPU} Default: list the cards that work.",
        "driver": f"{flags.DRIVER} Default: the newest that each card can have.",
        "json": flags.JSON,
    },
)
def audit(
    context: Context,
    image: str | None = None,
    path: str | None = None,
    gpu: list[str] | None = None,
    driver: str | None = None,
    json: bool = False,
) -> None:
    """Say from its binaries, with no GPU, whether an image or a library runs on a card."""
    with reported(json) as result:
        from gpurig.cli.progress import TerminalProgress
        from gpurig.commands import audit as command

        plan = command.plan_audit(image, path, gpu or (), driver)
        if context.config.run.dry:
            result.lines.append(f"Would audit {plan.subject}.")
            return
        done = command.audit(plan, TerminalProgress())
        result.findings += done.findings
        result.fields |= _fields(done)
        result.lines += _packages_table(done) + _conclusion(done, plan.driver)


def _fields(done: "Audit") -> dict[str, object]:
    return {
        "files": [
            {"path": path, "sass": binary.targets("sass"), "ptx": binary.targets("ptx")}
            for path, binary in done.files.items()
        ],
        "packages": [{"name": name, "verdicts": row} for name, row in done.verdicts.items()],
        "supported": [
            {
                "name": it.card.name,
                "sm": it.card.capability,
                "jit": it.needs_jit,
                "drivers": [it.lowest_driver, it.card.last_driver and str(it.card.last_driver)],
            }
            for it in done.supported
        ],
        "lowest_driver": done.lowest_driver,
    }


def _packages_table(done: "Audit") -> list[str]:
    from gpurig.audit.report import printable

    if not done.verdicts:
        return []
    columns = [it.name for it in done.cards or [it.card for it in done.supported]]
    columns = columns or list(next(iter(done.verdicts.values())))
    rows = [
        [printable(package), *(_CELLS[row[name]] for name in columns)]
        for package, row in done.verdicts.items()
    ]
    return [*aligned([["package", *columns], *rows]), ""]


def _conclusion(done: "Audit", driver: str | None) -> list[str]:
    from gpurig.compat.cards import capability
    from gpurig.findings.messages import listed

    lines = []
    if done.supported and not done.cards:
        rows = [["cards", "such as", "runs", "drivers"]]
        for it in done.supported:
            examples = [
                name for name in _FAMILIAR.split() if capability(name) == it.card.capability
            ]
            until = f"to {it.card.last_driver}" if it.card.last_driver else "or later"
            runs = "JIT" if it.needs_jit else "native"
            rows.append([str(it.card), ", ".join(examples), runs, f"{it.lowest_driver} {until}"])
        lines += [*aligned(rows), ""]
    if done.lowest_driver and not has_errors(done.findings):
        lines.append(f"Lowest driver: {done.lowest_driver}.")
    if done.cards and done.verdicts:
        with_driver = f" with driver {driver}" if driver else ""
        working = [it.card.name for it in done.supported]
        failing = [it.name for it in done.cards if it.name not in working]
        lines += [f"Has code that runs on {listed(working)}{with_driver}."] * bool(working)
        lines += [f"Cannot run on {listed(failing)}{with_driver}."] * bool(failing)
    return [*lines, "The audit failed." if has_errors(done.findings) else "The audit passed."]
