"""Sends the probe to a target, and runs one of its modules there."""

import base64
import io
import json
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gpurig import probe
from gpurig.findings import ToolFailed
from gpurig.frameworks import FRAMEWORKS
from gpurig.probe.children import facts_in
from gpurig.target.base import Target, how_it_ended

# The probe travels in the command's arguments, and Linux limits each argument to 128 KiB.
_ARGUMENT_BYTES = 100_000
# Runs on the target. It saves the zipped probe to a file, since child processes import it too.
_START = """\
import base64, json, runpy, sys, tempfile
with tempfile.NamedTemporaryFile(suffix=".zip") as package:
    package.write(base64.b64decode("".join(sys.argv[2:])))
    package.flush()
    sys.path[0], sys.argv = package.name, json.loads(sys.argv[1])
    runpy.run_module(sys.argv[0], run_name="__main__")
"""
# The probe has a time limit for each GPU. These limits are above the sum for 16 GPUs.
_PROBE_SECONDS = {"smoke": 600, "full": 2400}


@dataclass(frozen=True)
class ProbeOutput:
    facts: list[dict[str, Any]]  # The JSON objects that the module printed, in order.
    # How the module failed, or None if its status was 0.
    stopped: str | None
    status: int
    stdout: str

    @property
    def merged(self) -> dict[str, Any]:
        """All the facts in one mapping, where a later value replaces an earlier one."""
        return {name: value for line in self.facts for name, value in line.items()}


@dataclass(frozen=True)
class Prober:
    """Runs the probe with one of a target's Pythons."""

    target: Target
    python: str

    def run(
        self,
        module: str,
        arguments: Sequence[str],
        seconds: int,
        extra_files: Mapping[str, bytes] | None = None,
    ) -> ProbeOutput:
        """Run a module of the probe. `extra_files` are added to the probe's package by path."""
        packed = _packed(extra_files or {})
        parts = [packed[at : at + _ARGUMENT_BYTES] for at in range(0, len(packed), _ARGUMENT_BYTES)]
        argv = json.dumps([f"gpurig.probe.{module}", *arguments])
        done = self.target.run([self.python, "-B", "-c", _START, argv, *parts], seconds=seconds)
        stopped = how_it_ended(done, seconds) if done.returncode else None
        return ProbeOutput(facts_in(done.stdout), stopped, done.returncode, done.stdout)

    def examine(self, tier: str) -> dict[str, Any]:
        """Return what `python3 -m gpurig.probe --json` prints on the target."""
        output = self.run("__main__", ["--json", "--tier", tier], _PROBE_SECONDS[tier])
        try:
            return dict(json.loads(output.stdout.splitlines()[-1]))
        except (IndexError, ValueError):
            problem = f"The probe did not run: {output.stopped}"
            remedy = "It needs Python 3.6 or later, and a writable /tmp."
            raise ToolFailed.of("probe-failed", problem, remedy) from None


def prober_for(target: Target, python: str | None = None) -> Prober:
    """Return a prober for `python`, or for the first Python on the PATH that is new enough."""
    for name in [python] if python else ["python", "python3"]:
        if (
            target.run([name, "-c", "import sys; sys.exit(sys.version_info < (3, 6))"]).returncode
            == 0
        ):
            return Prober(target, name)
    problem = f"The target has no {python or 'Python'} of version 3.6 or later."
    raise ToolFailed.of(
        "probe-failed", problem, "Install python3 there, or name one with --python."
    )


def _packed(extra_files: Mapping[str, bytes]) -> str:
    """Return the probe's package as a zip in base64."""
    folder, buffer = Path(probe.__file__).parent, io.BytesIO()
    files = {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*.py")}
    files["scripts/__init__.py"] = b""
    files |= {f"scripts/{it.name}.py": it.script.source().encode() for it in FRAMEWORKS}
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as package:
        package.writestr("gpurig/__init__.py", "")
        for name, content in {**files, **extra_files}.items():
            package.writestr(f"gpurig/probe/{name}", content)
    return base64.b64encode(buffer.getvalue()).decode()
