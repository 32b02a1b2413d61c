"""What a lock needs from the user's own project, and from a sandbox."""

import hashlib
import json
from collections.abc import Sequence
from typing import Protocol

from gpurig.lock.model import Archive, Base, Lock, Source
from gpurig.lock.python_solver import Description
from gpurig.spec.model import Spec, Step
from gpurig.spec.requirement_lines import Line
from gpurig.spec.requirements import Requirements


class Own(Protocol):
    """Whatever it pins, it also puts into the store."""

    @property
    def settled(self) -> Spec:
        """The spec, with the torch of its requirements."""

    @property
    def requirements(self) -> Requirements: ...

    @property
    def inputs(self) -> dict[str, str]: ...

    def pin_line(self, line: Line, earlier: Sequence[Archive]) -> Archive: ...

    def pin_step(self, step: Step, earlier: Sequence[Archive]) -> Archive | None: ...

    def pin_files(self) -> Archive | None: ...

    def pin_base(self, earlier: Base | None) -> Base | None: ...

    def place_of(self, line: Line) -> str:
        """Where an editable folder lies among the project's files."""

    def describe(self, sources: Sequence[Source], lock: Lock) -> Sequence[Description]: ...


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()
