"""Writes docs/matrix.md from the tables that `check` uses."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import groupby
from pathlib import Path

from gpurig.compat.cards import card, card_names
from gpurig.compat.cuda import cuda_release, cuda_releases
from gpurig.compat.nearest import newest_stack
from gpurig.compat.tables import load_table
from gpurig.findings.messages import python_range
from gpurig.frameworks import CATALOGS, FRAMEWORKS
from gpurig.frameworks.catalog import Build, Release
from gpurig.frameworks.tables import framework_table

_TORCH = CATALOGS[FRAMEWORKS[0]]
PAGE = Path(__file__).parents[1] / "docs" / "matrix.md"


def page() -> str:
    """Return the Markdown of the whole page."""
    families = load_table("cards")["instance_family"].items()
    numpy_2_from = framework_table("torch")["numpy_2_from"]
    cards = [[f"sm_{sm}", ", ".join(names)] for sm, names in _by_capability().items()]
    return f"""\
# What fits what

`invoke tables` writes this page from `gpurig/compat/data/` and `gpurig/frameworks/data/`, where
each file names its sources.
[`gpurig check`](troubleshooting.md#will-these-versions-fit) judges by the same data.

## Architectures

{_table(["sm", "generation", "drivers", "what `init` chooses"], _architecture_rows())}

## CUDA

Between the lowest and the full driver, a release runs through minor-version compatibility.

{_table(["CUDA", "lowest driver", "full driver", "last gcc", "sm"], _cuda_rows())}

## PyTorch

Each build is its CUDA and the architectures that it has code for. PyPI's is in bold, + marks PTX,
and ? stands where the code is not known. Releases before {numpy_2_from} need NumPy 1.

{_table(["torch", "torchvision", "Python", "builds"], _torch_rows())}

{_other_frameworks()}

## Cards

Sizes of memory, form factors and laptop variants share their card's name.

{_table(["sm", "names"], cards)}

AWS instance families: {", ".join(f"{family} ({name})" for family, name in families)}.
"""


def _table(heading: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [f"| {' | '.join(row)} |" for row in [heading, *rows]]
    return "\n".join([lines[0], "|---" * len(heading) + "|", *lines[1:]])


def _by_capability() -> dict[int, list[str]]:
    """Return the names of the cards by compute capability, the lowest first."""
    names = defaultdict(list)
    for known in filter(None, map(card, card_names())):
        names[known.capability].append(known.name)
    return dict(sorted(names.items()))


def _architecture_rows() -> Iterable[list[str]]:
    for known in filter(None, (card(f"sm_{sm}") for sm in _by_capability())):
        stack = newest_stack((known.name,), None, None)
        chosen = (
            f"CUDA {stack.cuda}, torch {stack.version('torch') or 'none'}" if stack else "nothing"
        )
        until = f"to {known.last_driver}" if known.last_driver else "and later"
        yield [known.name, known.generation, f"{known.first_driver} {until}", chosen]


def _cuda_rows() -> Iterable[list[str]]:
    for it in filter(None, map(cuda_release, cuda_releases())):
        covered = f"{it.lowest_sm} to {it.highest_sm}"
        yield [it.version, it.lowest_driver, it.full_driver or "?", it.last_gcc, covered]


def _torch_rows() -> Iterable[list[str]]:
    for torch in _TORCH.releases().values():
        pair = _TORCH.paired(torch.version)
        builds = "<br>".join(map(_build_cell, torch.builds.values()))
        yield [torch.version, pair.version if pair else "?", python_range(torch.pythons), builds]


def _other_frameworks() -> str:
    """Return a section for each framework but torch. Releases with the same builds share a row."""
    sections = []
    for framework in list(CATALOGS)[1:]:
        rows = []
        for cells, group in groupby(CATALOGS[framework].releases().values(), _toolkit_cells):
            first, *later = (release.version for release in group)
            rows.append([" to ".join([first, *later[-1:]]), *cells])
        table = _table([framework.name, "Python", "builds, each with its cuDNN"], rows)
        sections.append(f"## {framework.title}\n\n{table}")
    return "\n\n".join(sections)


def _toolkit_cells(release: Release) -> tuple[str, str]:
    builds = (
        _build_cell(it) + (f" ({it.cudnn})" if it.cudnn else "") for it in release.builds.values()
    )
    return python_range(release.pythons), "<br>".join(builds)


def _build_cell(build: Build) -> str:
    code = " ".join(f"{sm}{'+' * (sm in build.ptx)}" for sm in build.sass) or "?"
    return f"**{build.cuda}**: {code}" if build.on_pypi else f"{build.cuda}: {code}"
