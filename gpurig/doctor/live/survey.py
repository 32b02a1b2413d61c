"""Collects facts from a target: its cards, its driver, and what its Python can load."""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from gpurig.compat.cards import canonical_card, card_with_pci_id
from gpurig.compat.parsing import read_version
from gpurig.findings import ToolFailed
from gpurig.frameworks import FRAMEWORKS
from gpurig.probe import loaded
from gpurig.probe.children import facts_in
from gpurig.target.base import Target, how_it_ended

_SCRIPT = Path(loaded.__file__).with_name("survey.sh")
# The time limit of each command. Without persistence mode, a p2.16xlarge takes half a minute to
# initialise its 16 GPUs.
SECONDS = {"survey": 60, "driver": 60} | {it.name: it.script.seconds for it in FRAMEWORKS}
# The distributions that others take their driver packages from, the most specific first.
_PARENTS = ("ubuntu", "debian", "rhel")
_SMI_ROW = re.compile(r"([^,]+), ([0-9.]+), ([^,]+), ([^,]+)")


@dataclass(frozen=True)
class Machine:
    """The NAME=value lines that probe/survey.sh printed. A name can have several values."""

    values: dict[str, list[str]]

    def all(self, name: str) -> list[str]:
        return self.values.get(name, [])

    def get(self, name: str) -> str | None:
        return next(iter(self.all(name)), None)

    @cached_property
    def smi_rows(self) -> list[tuple[str, ...]]:
        """The name, driver, and used and total MiB of each GPU."""
        return [row.groups() for row in map(_SMI_ROW.fullmatch, self.all("nvidia_smi")) if row]

    @property
    def distribution(self) -> str | None:
        """The system whose driver packages apply, which for Linux Mint is Ubuntu."""
        own = self.get("distribution")
        if own and own.partition("-")[0] in _PARENTS:
            return own
        return next((it for it in _PARENTS if it in self.all("like")), own)

    @property
    def holders(self) -> set[str]:
        """The kernel modules that the cards are bound to."""
        return {line.partition(" ")[2] for line in self.all("pci")}

    @cached_property
    def gpus(self) -> tuple[str, ...]:
        """The cards, by canonical name where they are known.

        nvidia-smi's list is preferred, because the PCI bus also shows cards that a container was
        not given.
        """
        names = [canonical_card(row[0]) or row[0] for row in self.smi_rows]
        devices = [int(line.split()[0], 16) for line in self.all("pci")]
        on_bus = [card_with_pci_id(device) or f"10de:{device:04x}" for device in devices]
        return tuple(dict.fromkeys(names or on_bus))

    @property
    def driver(self) -> str | None:
        """The version of the driver that is running."""
        running = self.get("module") or next((row[1] for row in self.smi_rows), "")
        return read_version("driver", running)


@dataclass(frozen=True)
class Loaded:
    """The facts that one run of probe/loaded.py printed."""

    facts: dict[str, Any] = field(default_factory=dict)
    # Why the run ended early, as after a crash or a timeout. None if it finished.
    stopped: str | None = None


def survey_machine(target: Target, root: str = "") -> Machine:
    """Run probe/survey.sh on the target. Raises ToolFailed if the script cannot run there."""
    result = target.run(["sh", "-c", _SCRIPT.read_text(), "sh", root], seconds=SECONDS["survey"])
    values = defaultdict(list)
    for line in result.stdout.splitlines():
        name, _, value = line.partition("=")
        values[name].append(value)
    if "kernel" not in values:
        problem = (
            f"The target could not be examined: {(result.stderr or result.stdout).strip()[-300:]}"
        )
        raise ToolFailed.of("not-examined", problem, "It needs Linux, with sh and timeout.")
    return Machine(dict(values))


def load(target: Target, python: str, subject: str, *options: str) -> Loaded:
    """Load `subject`, which is "driver" or a framework's name, in a new process on the target."""
    source = Path(loaded.__file__).read_text()
    script = [it.script.source() for it in FRAMEWORKS if it.name == subject]
    command = [python, "-B", "-c", source, subject, *script, *options]
    result = target.run(command, seconds=SECONDS[subject])
    facts = {name: value for line in facts_in(result.stdout) for name, value in line.items()}
    finished = facts.pop("finished", False)
    return Loaded(facts, None if finished else how_it_ended(result, SECONDS[subject]))
