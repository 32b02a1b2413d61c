"""The commands by purpose, each with an example, for the help and for the manual."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Usage:
    example: str
    # What stands after the flags, for a command that takes more than flags.
    words: str = ""


GROUPS = {
    "Start": {
        "revive": Usage("--from ./old-project --gpu k80"),
        "init": Usage("--gpu 'RTX 3090'"),
        "check": Usage("--gpu k80 --cuda 10.2 --torch 1.12.1"),
    },
    "Work": {
        "run": Usage("--port 6006 python train.py --lr 0.1", "COMMAND..."),
        "shell": Usage("--mount ~/data:/data:ro", "[COMMAND...]"),
        "notebook": Usage("--port 8890"),
        "add": Usage("scipy 'pillow<7'", "PACKAGE..."),
        "remove": Usage("--apt ffmpeg", "PACKAGE..."),
        "why": Usage("six", "PACKAGE"),
    },
    "Build": {
        "lock": Usage("--upgrade-package numpy"),
        "build-image": Usage("--locked --tag team/env:v1"),
        "build-root": Usage("--output /srv/root"),
        "clean": Usage("--max-size 20GB"),
    },
    "Share": {
        "export": Usage("--format devcontainer --output .devcontainer/devcontainer.json"),
        "push": Usage("--to registry.example/team/env:v1"),
        "bundle": Usage("--output env.bundle.tar"),
        "sbom": Usage("--output env.cdx.json"),
    },
    "Test and diagnose": {
        "verify": Usage("--require-gpu"),
        "doctor": Usage("--log train.log"),
        "audit": Usage("--image some/image --gpu k80"),
        "bench": Usage("--local --compare earlier-results"),
    },
    "Machines": {
        "provision": Usage("--host admin@box --reboot", "[-- ANSIBLE FLAGS]"),
        "aws-up": Usage("--region us-east-1 --hours 4"),
        "aws-list": Usage("--region all"),
        "aws-down": Usage("--region us-east-1"),
    },
}
USAGES = {name: usage for group in GROUPS.values() for name, usage in group.items()}
