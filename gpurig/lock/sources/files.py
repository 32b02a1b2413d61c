"""Packs the local files that a lock pins, and hashes them so that a change is noticed.

Given a `lock`, the functions here pack the files as they were packed for it, and otherwise as they
are for a new one.
"""

from collections.abc import Iterator
from pathlib import Path

from gpurig.credentials import without_credentials
from gpurig.findings import Finding
from gpurig.findings.messages import some
from gpurig.frameworks import CATALOGS
from gpurig.image.entries import Entry
from gpurig.lock.model import EXACT_FILES, SOURCE_FOLDER, Lock, json_sha256
from gpurig.lock.sources import first_rules
from gpurig.lock.sources.archives import tar_sha256
from gpurig.lock.sources.tree import Tree
from gpurig.spec.local_paths import listed_paths, local_sources, origin_of
from gpurig.spec.model import Spec
from gpurig.spec.project import Project
from gpurig.spec.requirement_lines import Line
from gpurig.store.store import file_sha256

FILES = "files"


def local_inputs(project: Project, lock: Lock | None = None) -> dict[str, str]:
    """Return a lock's `inputs`: the hash of each local source, the files and the requirements."""
    inputs = {
        it: file_sha256(path) for it, path in local_sources(project).items() if path.is_file()
    }
    if has_first_rules(lock):
        inputs |= {it: tar_sha256(each) for it, each in _first_entries(project).items()}
    else:
        inputs |= {it: tree.summary.sha256 for it, tree in _trees(project, lock).items()}
    requirements = requirements_input(project)
    return inputs | ({"requirements": requirements} if requirements else {})


def requirements_input(project: Project) -> str | None:
    """Return a hash of the parsed lines, so that no comment, line ending or password counts."""
    if not project.spec.requirements:
        return None
    lines = sorted(str(_meaning(project, line)) for line in project.requirements.lines)
    indexes = [(it.kind, without_credentials(it.address)) for it in project.requirements.indexes]
    remote = [(kind, "" if it.startswith("file:") else it) for kind, it in indexes]
    return json_sha256(lines, remote, *_framework_versions(project.effective_spec or project.spec))


def _framework_versions(spec: Spec) -> list[str | None]:
    """The versions that stand for the framework lines which were taken out of the requirements.

    The lines of any other framework are still among the requirements.
    """
    counted = (it for it in CATALOGS if it.package.only_by_key)
    return [spec.version(package.key) for it in counted for package in it.packages]


def _meaning(project: Project, line: Line) -> tuple[object, ...]:
    place = (line_origin(project, line), line.subdirectory, line.editable)
    return line.request, *place, line.is_constraint, sorted(line.hashes)


def line_origin(project: Project, line: Line) -> str:
    """Return the path or address that a lock records for a requirement, without credentials."""
    return origin_of(project, line.path) if line.path else without_credentials(line.address or "")


def has_first_rules(lock: Lock | None) -> bool:
    return lock is not None and EXACT_FILES not in lock.features


def project_entries(project: Project, lock: Lock | None = None) -> Iterator[Entry]:
    """Yield the tar entries of the files that go into the image's project folder."""
    if has_first_rules(lock):
        return first_rules.project_entries(project)
    return _project_tree(project, lock).entries()


def folder_entries(project: Project, folder: Path, lock: Lock | None = None) -> Iterator[Entry]:
    """Yield the tar entries of a local source folder."""
    if has_first_rules(lock):
        return first_rules.folder_entries(project, folder)
    return Tree(project, [(folder.resolve(), "")], None).entries()


def empty_folders(project: Project) -> tuple[str, ...]:
    return tuple(_project_tree(project, None).empty_folders)


def file_findings(project: Project, lock: Lock) -> list[Finding]:
    """Return what the user should know about the files that a current lock pins."""
    if has_first_rules(lock):
        return list(filter(None, [difference_from_git(project)]))
    trees = _trees(project, lock).values()
    return list(dict.fromkeys(it for tree in trees for it in tree.summary.findings))


def difference_from_git(project: Project) -> Finding | None:
    """Return a warning if the first rules give other files than the project has."""
    extra, lacking, altered = set[str](), set[str](), set[str]()
    first = _first_entries(project)
    for origin, tree in _trees(project, None).items():
        old, new = (_files_among(it) for it in (first[origin], tree.entries()))
        extra, lacking = extra | (old.keys() - new), lacking | (new.keys() - old)
        altered |= {it for it in old.keys() & new if old[it].size != new[it].size}
    kinds = {"holds the ignored": extra, "lacks": lacking, "has altered": altered}
    if not (parts := [f"{verb} {some(sorted(it))}" for verb, it in kinds.items() if it]):
        return None
    problem = f"The image of {project.lock_path} {'; it '.join(parts)}."
    remedy = "Run `gpurig lock`, which takes the files that git sees. The image will change."
    return Finding("lock-files-differ", "warning", problem, remedy)


def _files_among(entries: Iterator[Entry]) -> dict[str, Entry]:
    return {it.path.removeprefix(f"{SOURCE_FOLDER}/"): it for it in entries if it.kind != "dir"}


def _folders(project: Project) -> dict[str, Path]:
    return {it: path.resolve() for it, path in local_sources(project).items() if not path.is_file()}


def _first_entries(project: Project) -> dict[str, Iterator[Entry]]:
    found = {it: first_rules.folder_entries(project, at) for it, at in _folders(project).items()}
    return found | ({FILES: first_rules.project_entries(project)} if listed_paths(project) else {})


def _trees(project: Project, lock: Lock | None) -> dict[str, Tree]:
    trees = {it: Tree(project, [(path, "")], None) for it, path in _folders(project).items()}
    return trees | ({FILES: _project_tree(project, lock)} if listed_paths(project) else {})


def _project_tree(project: Project, lock: Lock | None) -> Tree:
    return Tree(project, listed_paths(project), lock.empty_folders if lock else ())
