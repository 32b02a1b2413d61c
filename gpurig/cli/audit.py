from pathlib import Path
from typing import TYPE_CHECKING

from invoke import Context, task

from gpurig.cli import flags
from gpurig.cli.output import reported
from gpurig.findings import BadInput, has_errors

if TYPE_CHECKING:
    from gpurig.audit.report import Audit

_CELLS = {"native": "native", "jit": "JIT", "cannot-run": "NO"}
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
        from gpurig.audit import report
        from gpurig.audit.reading.paths import read_path
        from gpurig.audit.subjects import chosen_cards, read_image
        from gpurig.cli.progress import TerminalProgress
        from gpurig.compat.parsing import with_flags
        from gpurig.compat.stack import Stack
        from gpurig.spec.locate import locate_spec
        from gpurig.spec.project import default_tag

        if (image is not None and path is not None) or "" in (image, path):
            problem = "audit reads one thing: --image or --path."
            raise BadInput.of("bad-flag", problem, "Give one of them, with a value.")
        cards = chosen_cards(gpu or ())
        driver = with_flags(Stack(), (), {"driver": driver}).driver
        named = path or image or default_tag(locate_spec(None))
        if context.config.run.dry:
            result.lines.append(f"Would audit {named}.")
            return
        progress = TerminalProgress()
        subject = read_path(Path(path).expanduser()) if path else read_image(named, progress)
        done = report.audit(subject, cards, driver)
        result.findings += done.findings
        result.fields |= _fields(done)
        result.lines += _packages_table(done) + _conclusion(done, driver)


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
    return _aligned([["package", *columns], *rows])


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
        lines += _aligned(rows)
    if done.lowest_driver and not has_errors(done.findings):
        lines.append(f"Lowest driver: {done.lowest_driver}.")
    if done.cards and done.verdicts:
        with_driver = f" with driver {driver}" if driver else ""
        working = [it.card.name for it in done.supported]
        failing = [it.name for it in done.cards if it.name not in working]
        lines += [f"Has code that runs on {listed(working)}{with_driver}."] * bool(working)
        lines += [f"Cannot run on {listed(failing)}{with_driver}."] * bool(failing)
    return [*lines, "The audit failed." if has_errors(done.findings) else "The audit passed."]


def _aligned(rows: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
    return [*lines, ""]
