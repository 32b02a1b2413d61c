"""`export`: writes the project's pins for another tool."""

from collections.abc import Sequence
from pathlib import Path

from gpurig import shipped
from gpurig.export import FORMATS
from gpurig.export.document import MARK, Document
from gpurig.findings import BadInput
from gpurig.lock.update import require_lock_of_spec
from gpurig.outputs import Kind, require_output
from gpurig.spec.locate import nearest_spec
from gpurig.spec.problems import closest
from gpurig.spec.project import open_project
from gpurig.store.cache import atomic_write


def plan_export(spec: str | None, name: str | None, output: Path | None) -> Document:
    if name == "schema":
        _check(output, "gpurig spec", ())
        return Document(shipped.SCHEMA.read_text(), [], comment=None)
    if name not in FORMATS:
        guess = closest(name or "", FORMATS)
        remedy = f"Did you mean {guess}?" if guess else f"Give one of {', '.join(FORMATS)}."
        raise BadInput.of("bad-flag", f"--format {name or ''!r} is not a format.", remedy)
    project = open_project(spec or nearest_spec())
    _check(output, MARK, project.input_files)
    return FORMATS[name](project, require_lock_of_spec(project))


def _check(output: Path | None, mark: str, inputs: Sequence[Path]) -> None:
    if output and output.parent.exists():
        require_output(output, "--output", Kind(None, mark.encode()), inputs)


def save(document: Document, output: Path) -> None:
    output.parent.mkdir(exist_ok=True)  # VS Code wants its file in .devcontainer.
    with atomic_write(output) as file:
        file.write(document.text.encode(errors="surrogateescape"))
