"""Finds the environment that is installed in a target, and activates it on a host."""

import json
import posixpath
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from subprocess import CompletedProcess
from typing import Any

from gpurig.findings import Faulty, GpurigError
from gpurig.layers.environment import IMAGE_LAYOUT, Layout
from gpurig.target.base import TIME_LIMIT_SECONDS, Target

# Sources the activation script $1, if one is given, and runs the command in the folder $0.
_ENTER = '[ -z "$1" ] || . "$1"; export TMPDIR="$0"; cd "$0"; shift; exec "$@"'


@dataclass(frozen=True)
class Installation:
    """Where an environment is installed in a target."""

    layout: Layout = IMAGE_LAYOUT
    # On a host, the list of files that `provision` left. An image has none.
    manifest: dict[str, Any] | None = None


@dataclass(frozen=True)
class _ActivatedHost:
    """A host whose commands run in the activated environment and in a temporary folder.

    Unlike a container, a host outlives the checks, so they must leave no files behind.
    """

    host: Target
    activate: str
    folder: str

    @property
    def why_no_gpu(self) -> str | None:
        return self.host.why_no_gpu

    def run(
        self, command: Sequence[str], user: int = 0, seconds: int = TIME_LIMIT_SECONDS
    ) -> CompletedProcess[str]:
        entering = ["sh", "-c", _ENTER, self.folder, self.activate]
        return self.host.run([*entering, *command], user, seconds)


@contextmanager
def entered(target: Target, prefix: str | None) -> Iterator[tuple[Target, Installation]]:
    """Yield the target to run the checks in, and the installation at `prefix`.

    A target with a manifest from `provision` is a host, and is wrapped so that its commands run in
    the environment. Any other target is yielded as it is.
    """
    if prefix and prefix.startswith("~"):
        prefix = target.run(["sh", "-c", 'echo "${HOME%/}"']).stdout.strip() + prefix[1:]
    layout = Layout(prefix) if prefix else IMAGE_LAYOUT
    parent, name = posixpath.split(layout.prefix)
    path = f"{parent}/.{name}.provision/manifest.json"
    read = target.run(["cat", path])
    if read.returncode != 0:
        if not layout.is_default:
            problem = f"gpurig has installed nothing at {layout.prefix} there."
            raise Faulty.of("no-lock", problem, "Run `gpurig provision` with that spec.")
        yield target, Installation()
        return
    try:
        manifest = json.loads(read.stdout)
    except ValueError:
        raise Faulty.of("file-changed", f"{path} is damaged.", "Provision again.") from None
    folder = target.run(["mktemp", "-d", "/tmp/gpurig-verify.XXXXXX"]).stdout.strip()
    activate = "" if layout.is_default else f"{layout.prefix}/bin/activate"
    try:
        yield _ActivatedHost(target, activate, folder or "/tmp"), Installation(layout, manifest)
    finally:
        with suppress(GpurigError):
            target.run(["rm", "-rf", "--", folder])
