"""The flags of `gpurig build-image`."""

from invoke import Context, task

from gpurig.cli import flags
from gpurig.cli.building import BuildFlags, build


@task(
    auto_shortflags=False,
    help={
        "spec": flags.SPEC,
        "tag": "The image's tag. Default: gpurig:NAME, after the spec.",
        "locked": "Refuse to build if the lock is missing or out of date.",
        "offline": "Use the lock and the cache as they are, and download nothing.",
        "bundle": "Build offline from this file of `gpurig bundle`, by default its own spec.",
        "output": "Write the image to this .tar for an engine, or .sif for Apptainer.",
        "sandbox": flags.SANDBOX,
        "verify": "Run the verify suite on the result. On by default.",
        "junit": flags.JUNIT,
        "json": flags.JSON,
    },
)
def build_image(
    context: Context,
    spec: str | None = None,
    tag: str | None = None,
    locked: bool = False,
    offline: bool = False,
    output: str | None = None,
    sandbox: str | None = None,
    verify: bool = True,
    junit: str | None = None,
    json: bool = False,
    bundle: str | None = None,
) -> None:
    """Build a spec's Docker image, and verify it."""
    given = BuildFlags(spec, tag, locked, offline, output, sandbox, verify, junit, json, bundle)
    build(given, context.config.run.dry)
