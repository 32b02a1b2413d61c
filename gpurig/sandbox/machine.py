"""Chooses between the Docker engine and a chroot."""

import os
from dataclasses import replace
from functools import cached_property

from gpurig.findings import BadInput
from gpurig.image.engine import Engine, EngineUnavailable
from gpurig.progress import Progress
from gpurig.sandbox.base import Sandbox
from gpurig.sandbox.chroot import ChrootSandbox, can_isolate
from gpurig.sandbox.container import ContainerSandbox

DOCKER, CHROOT = "docker", "chroot"


class Machine:
    """This machine's Docker engine and sandbox.

    Each is set up on first use, since a lock can often be updated without either.
    """

    def __init__(self, sandbox: str | None, progress: Progress) -> None:
        if sandbox not in (None, DOCKER, CHROOT):
            problem = f"--sandbox {sandbox!r} is not a sandbox."
            raise BadInput.of("bad-flag", problem, "Use docker or chroot.")
        self._choice = sandbox
        self._progress = progress

    @cached_property
    def engine(self) -> Engine | None:
        """The Docker engine, or None if there is none and a chroot can take its place."""
        try:
            return Engine()
        except EngineUnavailable as error:
            if self._choice == CHROOT or (self._choice is None and os.geteuid() == 0):
                return None
            finding = error.findings[0]
            remedy = f"{finding.remedy} As root, --sandbox chroot needs no engine."
            raise EngineUnavailable(replace(finding, remedy=remedy)) from None

    @cached_property
    def sandbox(self) -> Sandbox:
        """The sandbox that the user chose, or else a container if there is an engine."""
        if self._choice != CHROOT and self.engine:
            return ContainerSandbox(self.engine)
        sandbox = ChrootSandbox()
        if self._choice is None:
            self._progress.say("No Docker engine answers, so a chroot is used")
        if not can_isolate():
            self._progress.say("Namespaces are not allowed here: the chroot shares the network")
        return sandbox

    @property
    def uses_chroot(self) -> bool:
        return isinstance(self.sandbox, ChrootSandbox)
