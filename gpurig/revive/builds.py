"""Finds the framework's build that is nearest to the authors' and that runs on the cards."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product

from gpurig.compat.cards import card
from gpurig.compat.cuda import installable
from gpurig.compat.rules import faults
from gpurig.compat.stack import Selection, Stack
from gpurig.compat.tables import load_table
from gpurig.findings import Faulty, has_errors
from gpurig.findings.messages import listed
from gpurig.frameworks.catalog import Build, Release
from gpurig.revive.conda_builds import conda_has
from gpurig.revive.plan import Bound, PackagePlan
from gpurig.spec.framework_lines import FrameworkLines
from gpurig.toolkits import DEFAULT_TOOLKIT
from gpurig.versions import CONDA_TAG, NONE, has_python, numbers, series, tagged

# An earlier release lacks whatever the code took from the later ones, so going back costs more.
_COST_OF_GOING_BACK = 3


@dataclass(frozen=True)
class BuildSearch:
    """`chosen` has the authors' release, and `asked` the flags, which no candidate may change."""

    chosen: Selection
    plan: PackagePlan
    asked: Stack
    day: str | None
    only_pypi: bool

    @property
    def bounds(self) -> list[Bound]:
        """If no release has every name in use, some code is dead, and the authors' one decides."""
        names = [it.distribution for it in self.chosen.framework.packages]
        bounds = [it for it in self.plan.bounds if it.name in names]
        if any(self._is_within(it, bounds) for it in self.chosen.catalog.releases()):
            return bounds
        return [it for it in bounds if it.is_proven or self._is_within(self._authors, [it])]

    @property
    def unmet(self) -> list[Bound]:
        """The bounds that the authors' release breaks."""
        return [it for it in self.bounds if not self._is_within(self._authors, [it])]

    @property
    def _authors(self) -> str:
        release = self.chosen.release
        return release.version if release else str(self.chosen.text).partition("+")[0]

    def _is_within(self, release: str, bounds: Sequence[Bound]) -> bool:
        framework, pair = self.chosen.framework, self.chosen.catalog.paired(release)
        return all(
            it.allows(release)
            if it.name == framework.package.distribution
            else not pair or it.allows(pair.version)
            for it in bounds
        )

    def nearest(self) -> Stack | None:
        """A build that runs only in part, such as one that cannot compile at run time, is last."""
        in_part = None
        for stack in self._candidates():
            if has_errors(found := faults(stack)) or not conda_has(stack):
                continue
            is_authors = stack.selection(self.chosen.framework).version == self.chosen.version
            if is_authors or all(it.severity == "note" for it in found):
                return stack
            in_part = in_part or stack
        return in_part

    def _releases(self) -> list[Release]:
        catalog, bounds = self.chosen.catalog, self.bounds
        all_series = list(dict.fromkeys(map(series, catalog.releases())))
        start = sum(numbers(it) < numbers(series(self._authors)) for it in all_series)
        lines = FrameworkLines.among(self.chosen.framework, self.plan.requirements)
        allowed = {it.version for it in lines.releases(None)}

        def distance(release: Release) -> tuple[object, ...]:
            steps = all_series.index(series(release.version)) - start
            is_later = not catalog.existed(release.version, self.day)
            cost = steps if steps >= 0 else -steps * _COST_OF_GOING_BACK
            patch = numbers(release.version)[2:3] or (0,)
            return (
                release.version not in allowed,
                cost,
                release.version != self._authors,
                is_later,
                -patch[0],
            )

        releases = [it for it in catalog.releases().values() if self._is_within(it.version, bounds)]
        releases.sort(key=distance)
        if catalog.majors_differ and releases:
            major = numbers(releases[0].version if self.unmet else self._authors)[0]
            return [it for it in releases if numbers(it.version)[0] == major]
        return releases

    def _candidates(self) -> Iterator[Stack]:
        stated = self.chosen.stack.cuda or ""
        for release in self._releases():
            sources = filter(None, (release, release.from_conda))
            builds = [(it, build) for it in sources for build in reversed(it.builds.values())]
            builds.sort(key=lambda it: (not (stated and it[1].serves(stated)), not it[1].on_pypi))
            for source, build in builds:
                tag = CONDA_TAG if source is not release else None
                if build.has_wheel and (build.on_pypi or tag or not self.only_pypi):
                    yield from self._stacks(source, build, tag)

    def _stacks(self, release: Release, build: Build, tag: str | None) -> Iterator[Stack]:
        stack, version = self.chosen.stack, release.version
        text = (
            f"{version}+{tag}" if tag else version if build.on_pypi else tagged(version, build.cuda)
        )
        chosen = self.chosen.with_version(text).selection(self.chosen.framework)
        if chosen.companion_text not in (None, NONE):
            kept = chosen.catalog.paired(version, chosen.companion_text)
            pair = kept if kept and kept.on_pypi else chosen.catalog.paired(version)
            chosen = chosen.with_companion(pair.version if pair else NONE).selection(
                chosen.framework
            )
        toolkits = [self.asked.cuda and stack.cuda] if self.asked.cuda else [stack.cuda, build.cuda]
        # conda-forge's index has each build for only some of the release's Pythons.
        pythons = self._pythons(release)[: 3 if tag else 1]
        for cuda, python in product(dict.fromkeys(filter(None, toolkits)), pythons):
            if build.serves(cuda) and series(cuda) in installable(DEFAULT_TOOLKIT):
                yield replace(chosen.stack, cuda=cuda, python=python)

    def _pythons(self, release: Release) -> list[str]:
        """The release's Pythons, with the nearest one that the code allows first."""
        wanted, bounds = str(self.chosen.stack.python), self.plan.bounds_on("python")
        fitting = [it for it in load_table("dates")["python"] if has_python(release.pythons, it)]
        return sorted(
            fitting,
            key=lambda it: (
                not all(bound.allows(it) for bound in bounds),
                abs(numbers(it)[1] - numbers(wanted)[1]),
            ),
        )

    def refusal(self) -> Faulty:
        """Say why no build serves the cards, and which cards one would serve."""
        package, stack = self.chosen.framework.package, self.chosen.stack
        upper = [it for it in self.bounds if it.specifier.startswith("<")]
        release = self._releases()[0].version if self._releases() else self._authors
        needs = f"The project is for {package.label} {release}"
        needs += f": {upper[0].reason}" if upper else ""
        cards = listed([str(it) for it in stack.cards]) or "CUDA that gpurig installs"
        problem = f"{needs}. No build that can run its code serves the {cards}"
        problem += f" on driver {stack.driver}." if stack.driver else "."
        others = [
            str(card(name))
            for name in load_table("old_projects")["usual_cards"]
            if self._on(name).nearest()
        ]
        remedy = f"These cards would do: {listed(others)}." if others else "No card would do."
        return Faulty.of("no-such-build", problem, f"{remedy} Otherwise the code must be ported.")

    def _on(self, name: str) -> "BuildSearch":
        stack = replace(self.chosen.stack, gpus=(name,), driver=None)
        return replace(self, chosen=stack.selection(self.chosen.framework))
