"""Finds the file that --spec means, and its lock."""

import os
from pathlib import Path

from gpurig import shipped
from gpurig.findings import BadInput
from gpurig.spec.problems import closest

LOCAL_SPEC = Path("gpurig.yaml")


def shipped_specs() -> dict[str, Path]:
    """Return the path of each spec that comes with gpurig, by its name."""
    return {spec.stem: spec for spec in sorted(shipped.IMAGES.glob("*.yaml"))}


def lock_path(spec_path: Path) -> Path:
    """Return the path of a spec's lock, which lies beside it."""
    if spec_path.suffix in (".yaml", ".yml"):
        return spec_path.with_suffix(".lock")
    return spec_path.with_name(f"{spec_path.name}.lock")


def nearest_spec() -> str | None:
    """Return the gpurig.yaml of the nearest folder above this one, if this one has none."""
    found = (it / LOCAL_SPEC for it in (Path.cwd(), *Path.cwd().parents))
    return next((os.path.relpath(it) for it in found if it.is_file()), None)


def locate_spec(name_or_path: str | None) -> Path:
    """Return the spec that a file, a shipped name or a folder stands for.

    With None, this is ./gpurig.yaml if it exists, and otherwise the default spec.
    """
    if name_or_path is None:
        return LOCAL_SPEC if LOCAL_SPEC.is_file() else shipped.DEFAULT_SPEC
    path = Path(os.path.expanduser(name_or_path))
    named = shipped_specs()
    if path.is_file():
        return path
    if name_or_path in named:
        return named[name_or_path]
    if (path / LOCAL_SPEC).is_file():
        return path / LOCAL_SPEC
    guess = closest(name_or_path, named)
    raise BadInput.of(
        "spec-missing",
        f"{name_or_path!r} is neither a spec file nor a shipped spec.",
        f"Did you mean {guess}?" if guess else f"The shipped specs: {', '.join(named)}.",
    )
