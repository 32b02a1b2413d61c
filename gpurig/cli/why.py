"""The flags and the output of `gpurig why`."""

from dataclasses import asdict

from invoke import Context, task

from gpurig.cli import flags
from gpurig.cli.output import reported


@task(auto_shortflags=False, help={"spec": flags.NEAREST_SPEC, "json": flags.JSON})
def why(context: Context, spec: str | None = None, json: bool = False) -> None:
    """Show what asked for a package of the lock."""
    with reported(json) as result:
        from gpurig.cli.progress import TerminalProgress
        from gpurig.commands import why as command

        reasons = command.why(spec, flags.words(), TerminalProgress())
        result.fields["packages"] = list(map(asdict, reasons))
        for it in reasons:
            result.lines.append(f"{it.name} {it.version} ({it.kind})")
            result.lines += [f"  the spec -> {' -> '.join(chain)}" for chain in it.chains]
            result.lines += [] if it.chains else ["  gpurig needs it, for the system or a build"]
