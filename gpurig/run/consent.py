"""A spec may come from a stranger, so the user must agree to what it takes from the machine."""

import hashlib
import os
from collections.abc import Callable
from pathlib import Path

from gpurig.findings import BadInput
from gpurig.spec.project import Project


def wishes(project: Project) -> list[str]:
    """Return all that the spec wants from outside its own folder, each as a phrase."""
    found = [
        f"{'read' if it.read_only else 'read and write'} {it.source.resolve()}"
        for it in project.run.mounts
        if not it.source.resolve().is_relative_to(project.folder)
    ]
    found += [f"see the variable {name}" for name, it in project.run.env.items() if it is None]
    return found + [f"listen on {it}" for it in project.run.ports if not it.is_private]


def require_consent(project: Project, agrees: Callable[[str], bool]) -> None:
    """Ask about the wishes that the user has not yet granted this spec, and remember a yes."""
    state = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state")
    spec = os.fsencode(project.spec_path.resolve())
    marks = {
        it: state / "gpurig/consent" / hashlib.sha256(spec + b"\0" + os.fsencode(it)).hexdigest()
        for it in wishes(project)
    }
    if not (new := [it for it, mark in marks.items() if not mark.exists()]):
        return
    shown = (it if it.isprintable() else ascii(it) for it in new)
    question = "\n".join([f"{project.spec_path} asks that its commands may:", *shown])
    if not agrees(question.replace("\n", "\n  ")):
        raise BadInput.of("consent-needed", question, "If you agree, add --trust once.")
    for mark in marks.values():
        mark.parent.mkdir(parents=True, exist_ok=True)
        mark.touch()
