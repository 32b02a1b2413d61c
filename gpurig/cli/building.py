"""Runs `build-image` and prints its result. It does not import Invoke, so that `entry` can."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from gpurig.cli import flags
from gpurig.cli.output import reported
from gpurig.paths import user_path


@dataclass(frozen=True)
class BuildFlags:
    spec: str | None = None
    tag: str | None = None
    locked: bool = False
    offline: bool = False
    output: str | None = None
    sandbox: str | None = None
    verify: bool = True
    junit: str | None = None
    json: bool = False
    bundle: str | None = None


def plain_flags(words: Sequence[str]) -> BuildFlags | None:
    """Read the flags of an everyday rebuild. Return None for other words, left to Invoke."""
    given: dict[str, Any] = {}
    for word in (rest := iter(words)):
        if word in ("--spec", "--tag") and (value := next(rest, ""))[:1] not in ("", "-"):
            given[word[2:]] = value
        elif word in ("--locked", "--offline", "--json"):
            given[word[2:]] = True
        elif word == "--no-verify":
            given["verify"] = False
        else:
            return None
    is_repeated = len(given) != sum(it.startswith("-") for it in words)
    return None if is_repeated else BuildFlags(**given)


def build(given: BuildFlags, dry: bool) -> None:
    with reported(given.json, diagnosed=True) as result:
        from gpurig.cli.progress import TerminalProgress
        from gpurig.commands import build_image as command

        if dry and given.bundle is not None:  # Opening a bundle fills the store.
            result.lines.append(f"Would build {given.tag or 'an image'} from {given.bundle}.")
            return
        options = command.BuildOptions(
            tag=given.tag,
            locked=given.locked,
            offline=given.offline,
            output=flags.path(given.output),
            sandbox=given.sandbox,
            verify=given.verify,
            junit=flags.path(given.junit),
        )
        progress = TerminalProgress()
        bundle_path = None if given.bundle is None else user_path(given.bundle)
        project, options = command.open_inputs(given.spec, bundle_path, options, progress)
        result.findings += project.findings
        if dry:
            name = options.tag_for(project)
            result.lines.append(f"Would build {name} from {project.spec_path}.")
            return
        built = command.build_image(project, options, progress)
        result.findings += built.findings
        result.fields |= {
            "image": built.tag,
            "id": built.id,
            "layers": built.layers,
            "archive": str(built.archive) if built.archive else None,
        }
        result.add_changes(built.changes)
        size = sum(layer["size"] for layer in built.layers) / 1e9
        result.lines.append(f"Built {built.tag}, {size:.2f} GB, ID {built.id}")
        if not built.in_engine and str(built.archive).endswith(".tar"):
            result.lines.append(f"Load it with: docker load --input {built.archive}")
        if built.report:
            result.add_report(built.report)
        else:
            result.lines.append("Not verified.")
