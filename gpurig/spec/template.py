"""Writes the text of a new spec, with comments that explain its values."""

from collections.abc import Iterator, Sequence

from gpurig.compat.stack import Stack, driver_range
from gpurig.frameworks import CATALOGS, FRAMEWORKS
from gpurig.frameworks.base import Framework
from gpurig.spec.model import FORMAT
from gpurig.text import printable

_COMMENT_COLUMN = 22


def commented_spec(stack: Stack) -> str:
    """Return the text of a spec for this stack, as `init` writes it."""
    first, last = driver_range(stack)
    rows = [
        (f"format: {FORMAT}", ""),
        (f"gpus: [{', '.join(stack.gpus)}]", "the result must run on these"),
        (f"cuda: {stack.cuda}", f"needs driver {first} {f'to {last}' if last else 'or later'}"),
        (f"toolkit: {stack.toolkit}", "the CUDA libraries, without nvcc"),
        (f"python: {stack.python}", ""),
    ]
    rows += [row for framework in FRAMEWORKS for row in _framework_rows(stack, framework)]
    rows += [("apt: [git, vim]", "Debian 12 packages"), ("pip: []", "as in [scipy, onnx==1.16.2]")]
    return commented(rows)


def _framework_rows(stack: Stack, framework: Framework) -> Iterator[tuple[str, str]]:
    if not (version := stack.version(framework.name)):
        return
    line = f"{framework.name}: {version}"
    if framework not in CATALOGS:
        suggested = framework.suggestion(stack)
        yield line, suggested[1] if suggested else ""
        return
    numpy = "; NumPy is held below 2 for it" if framework.needs_numpy_1(version) else ""
    yield line, f"PyPI's newest that fits{numpy}"
    chosen = stack.selection(framework)
    if pair := chosen.companion:
        comment = f"pairs with that {framework.package.label}; or none"
        yield f"{chosen.companion_key}: {pair.version}", comment


def commented(rows: Sequence[tuple[str, str]]) -> str:
    """Join rows of a YAML line and its comment into a spec, with the comments aligned."""
    spaced = ((key, printable(" ".join(comment.split()))) for key, comment in rows)
    lines = [f"{key:<{_COMMENT_COLUMN}} # {comment}" if comment else key for key, comment in spaced]
    heading = "# After an edit, `gpurig check` judges this file. `gpurig build-image` builds it."
    return "\n".join([heading, *lines]) + "\n"
