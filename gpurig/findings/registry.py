"""The registry of finding codes, which is read from codes.toml.

A Finding does not look its code up here. So a command that needs none of these texts never reads
the file, and another program may make findings with codes of its own. A test holds gpurig's source
to the registry instead.
"""

import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path

# The parts of gpurig that can give a finding, with the commands in which each part runs.
SOURCES = {
    "any": "every command",
    "spec": "every command that reads a spec",
    "check": "`check`, and the commands that check a spec or a target's versions on their way",
    "init": "`init`, and `revive` as it drafts a spec",
    "revive": "`revive`",
    "lock": "`lock`, and every command that reads or updates a lock",
    "build": "`build-image`, and the other commands that fetch a lock's files or make its layers",
    "target": "the commands that run something in an image or on a host",
    "verify": "`verify`, and the commands that end by verifying",
    "probe": "[the probe](how-it-works.md#the-probe), which `verify` and `bench` run",
    "audit": "`audit`, and `verify` on an image",
    "doctor": "`doctor`, and the diagnosis after a failed command",
    "bench": "`bench`",
    "provision": "`provision`, the Ansible roles, and `aws-up` as it provisions",
    "aws": "`aws-up`, `aws-list` and `aws-down`",
    "run": "`run`, `shell` and `notebook`",
    "export": "`export`",
    "push": "`push`",
    "sbom": "`sbom`",
    "clean": "`clean`",
}


@dataclass(frozen=True)
class Entry:
    """What the registry says about one code. The head of codes.toml describes the fields."""

    meaning: str
    given_by: list[str]
    details: str = ""
    remedy: str = ""
    how_to_tell: str = ""


@cache
def registry() -> Mapping[str, Entry]:
    """Return the entry of every code, in the order of the file."""
    with Path(__file__).with_name("codes.toml").open("rb") as file:
        return {code: Entry(**fields) for code, fields in tomllib.load(file).items()}
