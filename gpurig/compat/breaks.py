"""The releases at which a package's name, header or behaviour went away, or came. Does no I/O.

`doctor` looks a message up here, `check` and `lock` look up pairs of packages, and `revive` looks
up the names that a project uses.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache

from packaging.specifiers import SpecifierSet
from packaging.version import InvalidVersion, Version

from gpurig.compat.tables import load_table
from gpurig.findings import Finding, Severity
from gpurig.frameworks import CATALOGS, PACKAGES

PYTHON = "python"
# Matching skips these characters, so a message is found when wrapped, quoted or drawn in a box.
IGNORED = " \"'`\\|*_()[]{}"
# The most characters that an ellipsis in a phrase stands for.
_GAP = 160


@dataclass(frozen=True, eq=False, kw_only=True)
class Break:
    """One row of breaks.toml, whose head explains the fields."""

    package: str
    last: str
    release: str
    day: str
    change: str
    source: str
    names: Sequence[str] = ()
    says: Sequence[str] = ()
    uses: str | None = None
    unless_used: str | None = None
    hits: Mapping[str, str] = field(default_factory=dict)
    proof: str | None = None
    added: bool = False
    uncertain: bool = False
    conda: bool = False

    @property
    def bound(self) -> str:
        """The requirement that avoids the break, such as numpy<1.24."""
        release = self.release.removesuffix(".0") if self.release.count(".") > 1 else self.release
        return f"{self.package}{'>=' if self.added else '<'}{release}"

    @property
    def nearest(self) -> str:
        """The release on the side of the break that the code needs."""
        return self.release if self.added else self.last

    def allows(self, version: str) -> bool:
        """Whether code that needs this row's names works with a version. An odd version does."""
        try:
            is_later = Version(Version(version).base_version) >= Version(self.release)
        except InvalidVersion:
            return True
        return is_later == self.added

    def finding(self, severity: Severity = "error", evidence: str = "") -> Finding:
        """Return the finding, with the pin as its remedy and its fix."""
        label = PACKAGES[self.package].label if self.package in PACKAGES else self.package
        problem = f"{'Python' if self.package == PYTHON else label} {self.release}, of {self.day}, "
        problem += f"{self.change}.{evidence}"
        remedy, fix = self._remedy()
        return Finding(_code(self.package, self.added), severity, problem, remedy, fix=fix)

    def _remedy(self) -> tuple[str, dict[str, str | list[str]] | None]:
        name, nearest = self.package, self.nearest
        if name == PYTHON:
            remedy = f"Use Python {nearest}: `conda create -n old python={nearest}`"
            return f"{remedy}, or `python: {nearest}` in a spec.", {PYTHON: nearest}
        if name not in PACKAGES:
            key = "conda" if self.conda else "pip"
            remedy = f'Run `{key} install "{self.bound}"`, which gives {nearest}'
            remedy += " or later" if self.added else ""
            return f"{remedy}. In a spec, add `{self.bound}` under {key}.", {key: [self.bound]}
        catalogs = [it for framework, it in CATALOGS.items() if framework.name == name]
        if catalogs and not ((known := catalogs[0].release(nearest)) and known.on_pypi):
            return (
                f"The code is for {name} {nearest}, which PyPI lacks. Port it to a later one.",
                None,
            )
        return (
            f'Run `pip install "{self.bound}"`, or set `{name}: {nearest}` in a spec. '
            f"`gpurig check --{name} {nearest} --gpu CARD` says whether that runs on your card.",
            {name: nearest},
        )


def _code(package: str, added: bool) -> str:
    if package in PACKAGES:
        return "framework-too-old" if added else "framework-too-new"
    return "dependency-too-old" if added else "dependency-too-new"


@cache
def breaks() -> list[Break]:
    return [
        Break(**row | {"names": row.get("names", "").split()})
        for row in load_table("breaks")["break"]
    ]


@cache
def _by_name() -> dict[str, list[Break]]:
    rows: dict[str, list[Break]] = {}
    for row in breaks():
        for name in row.names:
            rows.setdefault(name, []).append(row)
    return rows


def break_named(name: str) -> Break | None:
    """Return the row for exactly this dotted name, as a message spells it."""
    for pattern, usual in load_table("breaks")["aliases"].items():
        name = re.sub(pattern, usual, name)
    return next(iter(_by_name().get(name, ())), None)


def squeezed_pattern(written: str) -> str:
    """Convert a phrase as the tables write it, to match text without the `IGNORED` characters."""
    pattern = re.sub(r" \?|[ _]", "", written).replace(".", r"\.")
    # Gaps in a row become one, since a failing match would try every way of dividing the text.
    return re.sub("…+", lambda it: f".{{0,{_GAP * len(it[0])}}}?", pattern)


def break_in(excerpt: str) -> Break | None:
    """Return the first row that a few lines of output show. A whole log needs `doctor`."""
    text = re.sub(rf"[\s{re.escape(IGNORED)}]|[^ -~]", "", excerpt.lower())
    said = (row for row in breaks() for it in row.says if re.search(squeezed_pattern(it), text))
    return next((row for row in said if not row.uncertain), None)


def breaks_of(name: str) -> list[Break]:
    """Return the rows for a dotted name and for the modules that hold it, the most exact first."""
    parts = name.split(".")
    prefixes = (".".join(parts[:count]) for count in range(len(parts), 0, -1))
    return [row for prefix in prefixes for row in _by_name().get(prefix, ())]


def pair_findings(versions: Mapping[str, str]) -> Iterator[Finding]:
    """Yield a warning for each two packages that are known not to import together."""
    for row, name in broken_pairs(versions):
        evidence = f" {name} {versions[name]} does not import with {versions[row.package]}."
        yield row.finding("warning", evidence)


def broken_pairs(versions: Mapping[str, str]) -> Iterator[tuple[Break, str]]:
    """Yield each break that the versions run into, with the package that it hits.

    `versions` maps each distribution, and "python", to its version.
    """
    for row in (it for it in breaks() if it.package in versions and it.hits):
        if row.allows(versions[row.package]):
            continue
        for name, version in sorted(versions.items()):
            # The builds of a framework for each CUDA have names such as mxnet-cu101.
            affected = row.hits.get(name) or row.hits.get(name.partition("-cu")[0])
            if affected and _is_within(version, affected):
                yield row, name


def _is_within(version: str, specifier: str) -> bool:
    try:
        return Version(Version(version).base_version) in SpecifierSet(specifier)
    except InvalidVersion:
        return False
