"""Asks the package index about a project's lines, and loosens or drops those that cannot be met."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from gpurig.compat.tables import load_table
from gpurig.findings import Faulty, Finding
from gpurig.lock.python import resolve_request, unsolvable, uv_for
from gpurig.lock.python_solver import PythonSolver
from gpurig.lock.uv import IndexFile, NoSolution, Release, Uv
from gpurig.progress import Progress
from gpurig.revive.evidence import Worksheet
from gpurig.spec.framework_lines import is_torch_index
from gpurig.spec.model import Spec
from gpurig.spec.requirement_lines import Line
from gpurig.spec.requirements import Requirements
from gpurig.store.store import Store

_OWN_KEYS = ("torch", "torchvision")
_CAME_LATER = re.compile(
    r"`([\w.-]+)` was filtered by as_of.*?requested version.*?published at ([0-9-]{10})"
)
_NAME = r"([a-z0-9][a-z0-9-]*)"


class Mender:
    """No setup.py is run, so what a package without a wheel depends on is left to the lock."""

    def __init__(self, sheet: Worksheet, spec: Spec) -> None:
        self._sheet, self.spec = sheet, spec
        self._found = Requirements(indexes=[it for it in sheet.indexes if not is_torch_index(it)])

    @property
    def _lines(self) -> list[Line]:
        lines = (it for it in self._sheet.wanted if not it.is_direct and it.name not in _OWN_KEYS)
        return [line for line in lines if line.applies(self.spec.python)]

    def _uv(self, python: str | None = None) -> Uv:
        return uv_for(self.spec, f"{python or self.spec.python}.20", self._found)

    def solved(self) -> dict[str, str]:
        """The versions, once the lines have been changed so that there are some."""
        solver = self._solver()
        given = [str(line.name) for line in self._sheet.wanted if line.is_direct and line.name]
        while True:
            found = replace(self._found, lines=self._lines)
            question = resolve_request(self.spec, found, self.spec.python)
            try:
                pins = solver.resolve(replace(question, excludes=given))
                return {name: str(pin.version) for name, pin in pins.items()}
            except NoSolution as error:
                if self._moved_the_day(str(error)):
                    solver = self._solver()
                else:
                    self._mend(" ".join(str(error).partition("\nhint:")[0].split()))

    def _solver(self) -> PythonSolver:
        return PythonSolver(self._uv(), Store(Progress()), lambda sources: [], ())

    def _moved_the_day(self, said: str) -> bool:
        for name, day in _CAME_LATER.findall(said):
            line = next((it for it in self._lines if it.name == name and it.exact_version), None)
            if line and day > str(self.spec.as_of):
                self._sheet.note(line, f"{line.request} came out on {day}, so as_of moves there.")
                self.spec = replace(self.spec, as_of=day)
                return True
        return False

    def _mend(self, said: str) -> None:
        mentioned = set(re.findall(_NAME, said))
        lines = [it for it in self._lines if it.name in mentioned and _is_named(it, said)]
        absent = re.findall(rf"{_NAME} was not found in the|no versions of {_NAME}", said)
        if line := next((it for it in lines if any(it.name in pair for pair in absent)), None):
            return self._sheet.drop(line, f"the index has no {line.name}{self._on_that_day}")
        # Where one package needs another version of a second, it is the second's pin that goes.
        needs = {
            name: f"{asker} needs {name}{bounds.rstrip(',.')}"
            for asker, name, bounds in re.findall(rf"(\S+) depends? on {_NAME}(\S*)", said)
            if asker != "spec"
        }
        pinned = sorted((it for it in lines if it.specifier), key=lambda it: it.name not in needs)
        if not lines:
            raise Faulty(*unsolvable(said, self.spec.python, self.spec).findings)
        line = pinned[0] if pinned else lines[-1]
        reason = needs.get(str(line.name)) or self._reason(line, said)
        return self._sheet.change(line, reason) if pinned else self._sheet.drop(line, reason)

    @property
    def _on_that_day(self) -> str:
        return f" as of {self.spec.as_of}" if self.spec.as_of else ""

    def _reason(self, line: Line, said: str) -> str:
        if re.search(rf"no version of {line.name}\b|only {line.name}\b", said):
            return f"the index has no such version{self._on_that_day}"
        if "no wheels with a matching" in said or "does not satisfy Python" in said:
            return f"it has no build for Python {self.spec.python}"
        return said.partition("Because ")[2].partition(", we can conclude")[0] or "it does not fit"

    def newest_upload(self, versions: dict[str, str]) -> str | None:
        """The day by which every pinned release existed."""
        pinned = {it.name for it in self._lines if it.exact_version} | set(_OWN_KEYS)
        pinned -= set(load_table("dates")["uploaded_again"])
        offers = self._uv().offers(it for it in versions.items() if it[0] in pinned)
        days = ([it.day for it in files if it.day] for files in offers.values())
        return max((min(it) for it in days if it), default=None)

    def lacking_wheels(self, versions: dict[str, str], older: str) -> list[Line]:
        """The pinned lines that have a compiled wheel for an `older` Python, but none for ours."""
        pinned = {it.name: it for it in self._lines if it.exact_version}
        offers = self._uv().offers(it for it in versions.items() if it[0] in pinned)
        sdists = [release for release, files in offers.items() if not _wheels(files)]
        return [pinned[release[0]] for release in sdists if self._is_compiled(release, older)]

    def _is_compiled(self, release: Release, python: str) -> bool:
        with suppress(NoSolution):
            files = self._uv(python).offers([release]).get(release, ())
            return any(not it.file.endswith("-any.whl") for it in _wheels(files))
        return False

    def move_to_wheels(self, lines: Sequence[Line]) -> None:
        """Such a release is older than this Python, and its C code seldom compiles for it."""
        for line in lines:
            with suppress(NoSolution):
                version = self._uv().first_wheel(f"{line.name}>={line.exact_version}")
                reason = f"the first release with a wheel for Python {self.spec.python}"
                self._sheet.change(line, reason, specifier=f"=={version}")


def _is_named(line: Line, said: str) -> bool:
    """As one of the spec's own requests, and not as a word of uv's prose."""
    request = rf"{line.name}(?![\w-])"
    return bool(re.search(rf"spec depends on (?:\S+ and )?{request}", said))


def _wheels(files: Sequence[IndexFile]) -> list[IndexFile]:
    return [it for it in files if it.file.endswith(".whl")]


def unchecked(cause: Finding) -> Finding:
    problem = f"The lines were not checked against the package index. {cause.problem}"
    return Finding("not-checked", "warning", problem, "`gpurig lock` will name any that fail.")
