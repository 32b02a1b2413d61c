"""Builds from source, in the sandbox. Runs under the image's own Python, 3.7 or later.

Usage: builder.py describe|wheel|step

job.json beside it lists the sources. Each gets a folder of its number in /gpurig-output.
"""

from __future__ import annotations

import importlib
import json
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

INPUT = Path("/gpurig-input")
OUTPUT = Path("/gpurig-output")


def unpacked(source: dict[str, Any]) -> Path:
    """The path reaches debug information, so it follows from the source alone."""
    folder = Path("/build", source["folder"])
    folder.mkdir()
    if not source["archive"]:
        return folder
    archive = str(INPUT / source["archive"])
    if tarfile.is_tarfile(archive):
        with tarfile.open(archive) as tar:
            tar.extractall(str(folder))
    elif zipfile.is_zipfile(archive):
        with zipfile.ZipFile(archive) as zipped:
            for member in zipped.infolist():
                path = zipped.extract(member, str(folder))
                os.chmod(
                    path, 0o755 if member.is_dir() or member.external_attr >> 16 & 1 else 0o644
                )
    else:
        shutil.move(archive, str(folder / source["file"]))
    children = list(folder.iterdir())
    return children[0] if len(children) == 1 and children[0].is_dir() else folder


def backend(source: dict[str, Any]) -> Any:
    if not source["backend"]:
        sys.path.insert(0, os.getcwd())
        sys.argv = ["setup.py"]
        module = importlib.import_module("setuptools.build_meta")
        return getattr(module, "__legacy__", module)
    sys.path[:0] = map(os.path.abspath, source["backend_path"])
    name, _, attributes = source["backend"].partition(":")
    found = importlib.import_module(name)
    for attribute in filter(None, attributes.split(".")):
        found = getattr(found, attribute)
    return found


def call_hook(hook: str, source: dict[str, Any], output: Path) -> None:
    """In a process of its own, as build backends expect."""
    sys.path.remove(str(INPUT))
    hooks = backend(source)
    if hook == "wants":
        wants: list[object] = getattr(hooks, "get_requires_for_build_wheel", list)()
        (output / "wants").write_text("\n".join(map(str, wants)))
    elif hook == "wheel":
        hooks.build_wheel(str(output))
    elif hasattr(hooks, "prepare_metadata_for_build_wheel"):
        folder = tempfile.mkdtemp()
        hooks.prepare_metadata_for_build_wheel(folder)
        shutil.copy(str(next(Path(folder).glob("*.dist-info/METADATA"))), str(output))
    else:
        folder = tempfile.mkdtemp()
        with zipfile.ZipFile(os.path.join(folder, hooks.build_wheel(folder))) as wheel:
            name = next(it for it in wheel.namelist() if it.endswith(".dist-info/METADATA"))
            (output / "METADATA").write_bytes(wheel.read(name))


def run_hooks(hooks: list[str], number: int, source: dict[str, Any], output: Path) -> None:
    """A failure leaves its log, and the other sources still get their turn."""
    folder = unpacked(source) / source["subdirectory"]
    with (output / "log").open("w") as log:
        for hook in hooks:
            command = [sys.executable, str(INPUT / "builder.py"), "hook", hook, str(number)]
            variables = dict(os.environ, **source["variables"])
            if subprocess.call(command, cwd=folder, env=variables, stdout=log, stderr=log):
                return


def listing(prefix: str) -> Iterator[tuple[str, int]]:
    for folder, folders, files in os.walk(prefix):
        links = [name for name in folders if os.path.islink(os.path.join(folder, name))]
        for path in (os.path.join(folder, name) for name in files + links):
            yield path, os.lstat(path).st_ctime_ns


def run_step(source: dict[str, Any], output: Path) -> None:
    prefix, folder = os.environ["PREFIX"], unpacked(source)
    (output / "wheels").mkdir()
    before = set(listing(prefix))
    # One shell runs them all, so that cd and export carry over.
    script = "\n".join(["set -eo pipefail", *source["run"]])
    variables = dict(os.environ, WHEELS=str(output / "wheels"), **source["variables"])
    status = subprocess.call(["bash", "-c", script], cwd=folder, env=variables)
    if status:
        sys.exit(status)
    for path, _ in set(listing(prefix)) - before:
        copy = output / "files" / os.path.relpath(path, prefix)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(path, str(copy), follow_symlinks=False)


def main(task: str, *arguments: str) -> None:
    sources = json.loads((INPUT / "job.json").read_text())
    if task == "hook":
        call_hook(arguments[0], sources[int(arguments[1])], OUTPUT / arguments[1])
        return
    for number, source in enumerate(sources):
        output = OUTPUT / str(number)
        output.mkdir()
        if task == "step":
            run_step(source, output)
        else:
            run_hooks(
                ["wheel"] if task == "wheel" else ["wants", "metadata"], number, source, output
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
