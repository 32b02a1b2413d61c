"""The flags and the output of `gpurig clean`."""

from invoke import Context, task

from gpurig.cli import flags
from gpurig.cli.output import reported


@task(
    auto_shortflags=False,
    help={
        "days": "Remove the layers and indexes that no build has used for this long. Default: 30.",
        "max_size": "Remove more, downloads last, until the cache is this small, as in 20GB.",
        "all": "Remove every layer, index and download.",
        "json": flags.JSON,
    },
)
def clean(
    context: Context,
    days: str = "30",
    max_size: str | None = None,
    all: bool = False,
    json: bool = False,
) -> None:
    """Show the cache's size and trim it. `gpurig --dry clean` only shows."""
    with reported(json) as result:
        from rich.filesize import decimal

        from gpurig.commands import clean as command

        dry = bool(context.config.run.dry)
        cleaned = command.clean(days, max_size, all, dry)
        size = sum(folder.size for folder in cleaned.folders)
        removed = sum(folder.removed for folder in cleaned.folders)
        result.fields |= {
            "cache": str(cleaned.root),
            "size": size,
            "removed": removed,
            "folders": [vars(folder) for folder in cleaned.folders],
            "containers": cleaned.containers,
            "images": cleaned.images,
        }
        verb = "Would remove" if dry else "Removed"
        result.lines.append(f"{verb} {decimal(removed)} of the {decimal(size)} in {cleaned.root}.")
        for folder in cleaned.folders:
            left = f" -> {decimal(folder.size - folder.removed)}" if folder.removed else ""
            result.lines.append(f"  {folder.name:<12}{decimal(folder.size):>11}{left}")
        if cleaned.containers or cleaned.images:
            result.lines.append(
                f"{verb} {cleaned.containers} container(s) and {cleaned.images} temporary "
                "image(s) that killed builds left in Docker."
            )
