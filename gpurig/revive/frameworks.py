"""Chooses the frameworks of a drafted spec from a project's requirements."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from gpurig.compat.check import with_full_cuda
from gpurig.compat.stack import Stack
from gpurig.findings import BadInput, Finding, ToolFailed
from gpurig.frameworks import CATALOGS, FRAMEWORKS, imitated_by
from gpurig.frameworks.catalog import Release
from gpurig.lock.python import uv_for
from gpurig.lock.uv import NoSolution
from gpurig.revive.plan import PackagePlan
from gpurig.spec.framework_lines import FrameworkLines, build_tag, is_build_index, lift_frameworks
from gpurig.spec.model import Spec
from gpurig.spec.requirement_lines import Line
from gpurig.spec.requirements import Index, Requirements
from gpurig.versions import NONE, has_python, numbers, series, tagged

# The spec's key for each package that a draft takes out of the requirements, by distribution.
FRAMEWORK_KEYS = {package.distribution: package.key for it in CATALOGS for package in it.packages}
# The keys among those that a draft's one-line summary mentions.
SUMMARY_KEYS = [it.name for it in CATALOGS]
# The conda packages whose version is that of CUDA, such as pytorch-cuda.
CONDA_CUDA_PACKAGES = tuple(
    f"{name}-cuda" for it in CATALOGS for name in it.package.conda_names[:1]
)
# How the names begin of the conda packages whose build string names their CUDA.
CONDA_PREFIXES_WITH_CUDA_TAG = tuple(name for it in CATALOGS for name in it.package.conda_names)


def distribution_called(word: str) -> str | None:
    """Return the distribution of the framework or companion that people call by this word."""
    packages = (package for it in CATALOGS for package in it.packages)
    named = (it for it in packages if word in (it.key, *it.aliases) or it.is_held_by(word))
    return next((it.distribution for it in named), None)


def cuda_in_tag(tag: str) -> str | None:
    """Return the release in a tag such as cuda10.1-cudnn7, cu101 or py3.8_cuda10.2.89."""
    found = re.search(r"(?<![a-z])cu(?:da)?-?([0-9]{1,2})(?:\.([0-9])|([0-9])(?![0-9.]))", tag)
    return f"{found[1]}.{found[2] or found[3]}" if found else None


def with_framework(
    stack: Stack, plan: PackagePlan, day: str | None, only_pypi: bool
) -> tuple[Stack, dict[str, str]]:
    """Add each framework that the project requires to the stack, and its CUDA if that is open.

    Also return the reason for each key that this sets. One that may be listed as a package gets a
    key only if it is the project's first framework. The lock takes the others up if they fit.
    """
    reasons: dict[str, str] = {}
    lines = [it for it in plan.requirements if not it.is_constraint]
    for framework in sorted(CATALOGS, key=lambda it: it.name != plan.framework):
        asked, label = FrameworkLines.among(framework, lines), framework.package.label
        if reasons.keys() & set(SUMMARY_KEYS) and not framework.package.only_by_key:
            continue
        places = [f"{it.name} {it.specifier} {it.address}" for it in asked.main]
        places.append(build_tag(framework, plan.indexes) or "")
        if not stack.cuda and (tag := re.search(r"cu([0-9]{1,2})([0-9])\b", " ".join(places))):
            stack = replace(stack, cuda=f"{tag[1]}.{tag[2]}")
            reasons["cuda"] = f"from {label}'s build"
        if asked.lines and not any(it.is_direct for it in asked.main):
            stack = _with_release(with_full_cuda(stack), asked, day, only_pypi)
            reasons[framework.name] = _reason_for(asked.lines[0], plan)
        if not stack.cuda and (cuda := stack.selection(framework).cuda):
            stack, reasons["cuda"] = replace(stack, cuda=cuda), f"that of PyPI's {label}"
    return stack, reasons


def _reason_for(line: Line, plan: PackagePlan) -> str:
    _, source = plan.pip.get(str(line.name), (None, ""))
    if not source or source.startswith("was "):
        return f"for {line.request}"
    return f"for {line.request}, {source}" if line.specifier else f"the newest of its day; {source}"


def _with_release(stack: Stack, asked: FrameworkLines, day: str | None, only_pypi: bool) -> Stack:
    """Choose an allowed release, preferring one built for the stated CUDA and Python.

    If the lines allow none, ignore the companion's lines, and then take the nearest release.
    """
    framework = asked.framework
    allowed = (
        _by_nearness(asked, day)
        or _by_nearness(replace(asked, companion=()), day)[:1]
        or _after_the_pin(asked)
        or _by_nearness(FrameworkLines(framework), day)[:1]
    )
    suitable = (
        it
        for it in allowed
        if (not stack.python or has_python(it.pythons, stack.python))
        and (not stack.cuda or any(build.serves(stack.cuda) for build in it.builds.values()))
    )
    release, companion = next(suitable, allowed[0]), None
    if asked.companion:
        usual = asked.catalog.paired(release.version)
        companion = asked.companion_for(release.version) or (usual.version if usual else None)
    stack = stack.selection(framework).with_companion(companion or NONE)
    chosen = stack.with_versions({framework.name: release.version}).selection(framework)
    from_index = asked.catalog.index and not only_pypi and not chosen.build
    if stack.cuda and from_index and series(stack.cuda) in release.builds:
        return chosen.with_version(tagged(release.version, stack.cuda))
    return chosen.stack


def _by_nearness(asked: FrameworkLines, day: str | None) -> list[Release]:
    """The allowed releases of that day, newest first, and then the later ones, oldest first."""
    releases = asked.releases(day)
    later = [it for it in releases if not asked.catalog.existed(it.version, day)]
    return releases[: len(releases) - len(later)] + later[::-1]


def _after_the_pin(asked: FrameworkLines) -> list[Release]:
    """The first release after a pinned one that the tables lack, if there is one."""
    pins = (re.match(r"==([0-9]+(?:\.[0-9]+)*)", it.specifier) for it in asked.main)
    releases = asked.catalog.releases().values()
    return [it for pin in pins if pin for it in releases if numbers(it.version) > numbers(pin[1])][
        :1
    ]


def supports_python(stack: Stack, python: str) -> bool:
    """Whether each of the stack's frameworks was published for this Python."""
    return all(has_python(it.release.pythons, python) for it in stack.selections if it.release)


def release_day(stack: Stack) -> str | None:
    """Return the date on which the stack's latest framework was released, if that is known."""
    days = (it.release.day for it in stack.selections if it.release)
    return max(filter(None, days), default=None)


def day_of_stated_framework(plan: PackagePlan) -> str | None:
    """Return the day of the framework's release, if the project names one."""
    for asked in (FrameworkLines.among(it, plan.requirements) for it in CATALOGS):
        is_main = plan.framework in (None, asked.framework.name)
        if is_main and any(it.specifier.startswith("==") for it in asked.main):
            return next((it.day for it in asked.releases(None)), None)
    return None


def release_days(stack: Stack) -> list[str]:
    """Return the day of each framework's release, and of the earlier ones in its series."""
    return sorted(
        release.day
        for it in stack.selections
        if it.release
        for release in it.catalog.releases().values()
        if release.day
        and series(release.version) == series(it.release.version)
        and numbers(release.version) <= numbers(it.release.version)
    )


def without_companion_tag(stack: Stack) -> Stack:
    """Remove a tag such as +cu113 from each companion, which takes its framework's build."""
    for framework in CATALOGS:
        if version := (chosen := stack.selection(framework)).companion_version:
            stack = chosen.with_companion(version.release)
    return stack


def spec_for(stack: Stack, day: str | None) -> Spec:
    """Return a spec with the stack's cards, CUDA, Python and frameworks, and no packages."""
    spec = Spec(gpus=stack.gpus, cuda=str(stack.cuda), python=str(stack.python), as_of=day)
    keys = (package.key for it in CATALOGS if stack.version(it.name) for package in it.packages)
    return spec.with_versions({key: stack.version(key) for key in keys})


def unavailable_build(stack: Stack) -> Finding | None:
    """Return a warning if the stack needs a build that its publisher's index does not give."""
    spec = spec_for(stack, None)
    for chosen in stack.selections:
        framework, index = chosen.framework, chosen.catalog.index
        if not index or not chosen.version or not chosen.version.cuda:
            continue
        release = (framework.package.distribution, str(chosen.text))
        try:
            uv_for(spec, spec.python, Requirements()).offers([release])
        except (NoSolution, ToolFailed):
            problem = (
                f"{framework.title}'s own index did not give {framework.package.label} "
                f"{chosen.text}, so the spec has a build from elsewhere."
            )
            remedy = f"To insist, give --cuda, and see {index.variable} in docs/clusters.md."
            return Finding("line-changed", "warning", problem, remedy)
    return None


def other_indexes(indexes: Sequence[Index]) -> list[Index]:
    """Leave out a framework's index, because the framework's key already selects it."""
    return [it for it in indexes if not is_build_index(it)]


def replace_framework_lines(plan: PackagePlan, spec: Spec) -> None:
    """Let the frameworks' keys replace their requirements, and skip lines that contradict them."""
    lifted = (it for it in CATALOGS if spec.version(it.name) and it.package.only_by_key)
    for package in (package for it in lifted for package in it.packages):
        name = package.distribution
        plan.pip.pop(name, None)
        lines = [line for line in plan.lines if line.name == name and name not in plan.without]
        try:
            agrees = lift_frameworks(spec, Requirements(lines, plan.indexes))[0] == spec
        except BadInput:
            agrees = False
        if lines and not agrees:
            plan.without[name] = f"the {package.key} key takes its place"
            plan.warn_of_move(lines[0], str(spec.version(package.key)))


def replace_listed_framework(plan: PackagePlan, spec: Spec) -> None:
    """Let a key take the place of every line for a framework that may be listed as a package."""
    for package in (it.package for it in CATALOGS if not it.package.only_by_key):
        version = spec.version(package.key)
        lines = [it for it in plan.requirements if version and package.is_named_by(it.name or "")]
        for line in lines:
            plan.pip.pop(str(line.name), None)
            if any(it.name == line.name for it in plan.lines):
                plan.without[str(line.name)] = f"the {package.key} key takes its place"
            if not line.allows(str(version)) and line in plan.lines:
                plan.warn_of_move(line, str(version))


def request_cuda_builds(plan: PackagePlan) -> None:
    """Ask for the release in place of one wheel of a framework, or of its build for the CPU."""
    for line in plan.requirements:
        name = distribution_called((line.name or "").removesuffix("-cpu"))
        wheel = re.search(r"-([0-9]+(?:\.[0-9]+)+)[^/]*\.whl$", line.address or "")
        if name and (wheel or str(line.name).endswith("-cpu")):
            plan.pip.pop(str(line.name), None)
            plan.without[str(line.name)] = "the framework's key chooses a build for the cards"
            specifier = f"=={wheel[1]}" if wheel else line.specifier
            plan.add(
                replace(line, name=name, specifier=specifier, address=None), f"was {line.name}"
            )


def pin_second_frameworks(plan: PackagePlan, spec: Spec) -> None:
    """Pin each framework that stays a package, so that the lock takes the draft's release."""
    for framework in (it for it in CATALOGS if not spec.version(it.name)):
        name, asked = (
            framework.package.distribution,
            FrameworkLines.among(framework, plan.requirements),
        )
        if not asked.main or framework.package.only_by_key or asked.main[0].is_direct:
            continue
        line, bounds = asked.main[0], plan.bounds_on(name)
        fitting = (
            it.version
            for it in asked.releases(spec.as_of)
            if has_python(it.pythons, spec.python) and all(b.allows(it.version) for b in bounds)
        )
        if (version := next(fitting, None)) and not line.specifier:
            reason = f"a second framework, {_reason_for(line, plan)}"
            plan.add(replace(line, specifier=f"=={version}"), reason)


def is_set_by_key(name: str | None, spec: Spec) -> bool:
    """Whether a requirement is one that a draft must leave to a framework's key."""
    packages = (package for it in CATALOGS for package in it.packages)
    return any(
        it.is_named_by(name or "") for it in packages if it.only_by_key or spec.version(it.key)
    )


def import_findings(imported: Mapping[str, tuple[Path, int]]) -> list[Finding]:
    """Collect each framework's warnings about the modules that the project imports."""
    return [finding for it in FRAMEWORKS for finding in it.project_findings(imported)]


def unofficial_package_reason(line: Line) -> str | None:
    """Return why a line must be dropped, if it names a stranger's upload of a framework."""
    if (real := imitated_by(str(line.name))) and not line.is_direct:
        return f"{real.publisher} does not publish it; give the {real.key} key your own build"
    return None


def cuda_of_release(line: Line) -> str | None:
    """Return the CUDA version that a pinned release was built for, if the table has it."""
    catalogs = (CATALOGS[it] for it in CATALOGS if it.package.is_held_by(line.name or ""))
    releases = (it.release(line.exact_version) for it in catalogs if line.exact_version)
    builds = (build for it in releases if it for build in it.builds.values())
    return next((it.cuda for it in builds if it.distribution == line.name), None)
