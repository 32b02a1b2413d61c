"""The files by which VS Code and Compose start the project's image as `gpurig run` does."""

import json
import os
from pathlib import Path

import yaml

from gpurig.export.document import Document
from gpurig.lock.model import Lock
from gpurig.run.docker_client import csv_line
from gpurig.run.request import WORKSPACE, live_files
from gpurig.spec.project import Project, default_tag, project_name
from gpurig.spec.run_settings import Mount

_SHARED_MEMORY = "8g"
_IMAGE = "the image itself, which `gpurig build-image` makes and `gpurig push` shares"
_CACHES = "gpurig's caches of weights and kernels"


def devcontainer(project: Project, lock: Lock) -> Document:
    mounts = [*live_files(project), *project.run.mounts]
    settings = {
        "name": project_name(project),
        "image": default_tag(project.spec_path),
        "workspaceFolder": WORKSPACE,
        "workspaceMount": f"type=bind,source=${{localWorkspaceFolder}},target={WORKSPACE}",
        "mounts": [_mount_line(it, project) for it in mounts],
        "hostRequirements": {"gpu": "optional"},
        "runArgs": [f"--shm-size={_SHARED_MEMORY}"],
        "init": True,
        "forwardPorts": [it.inside for it in project.run.ports],
        "containerEnv": {
            name: f"${{localEnv:{name}}}" if it is None else it
            for name, it in project.run.env.items()
        },
    }
    lost = [_IMAGE, _CACHES, *["the named commands"] * bool(project.run.commands)]
    lost += [] if project.spec.user else ["your own user, unless the spec has `user`"]
    return Document(json.dumps(settings, indent=2, ensure_ascii=False) + "\n", lost, "//")


def _mount_line(it: Mount, project: Project) -> str:
    source = _portable(it.source, project, "${localWorkspaceFolder}", "${localEnv:HOME}")
    return csv_line(
        "type=bind", f"source={source}", f"target={it.place}", *["readonly"] * it.read_only
    )


def compose(project: Project, lock: Lock) -> Document:
    """Compose reads $NAME in any value, so the user's own dollar signs are doubled."""
    mounts = [Mount(project.folder, WORKSPACE), *live_files(project), *project.run.mounts]
    gpus = {"driver": "nvidia", "count": "all", "capabilities": ["gpu"]}
    service = {
        "image": default_tag(project.spec_path),
        "init": True,
        "working_dir": WORKSPACE,
        "shm_size": _SHARED_MEMORY,
        "volumes": [
            {
                "type": "bind",
                "source": _literal(_portable(it.source, project, ".", "~")),
                "target": _literal(it.place),
                "read_only": it.read_only,
            }
            for it in mounts
        ],
        "ports": list(map(str, project.run.ports)),
        "environment": {name: it and _literal(it) for name, it in project.run.env.items()},
        "deploy": {"resources": {"reservations": {"devices": [gpus]}}},
    }
    services: dict[str, object] = {"shell": service | {"stdin_open": True, "tty": True}}
    for name, command in project.run.commands.items():
        own = {"command": ["bash", "-c", _literal(command)], "profiles": ["commands"]}
        services[name.replace(":", "-")] = service | own
    # Going through JSON keeps the services from sharing their parts through YAML's anchors.
    body = yaml.safe_dump(json.loads(json.dumps({"services": services})), sort_keys=False)
    return Document(body, [_IMAGE, _CACHES, "your own user, for which `run` takes --user"])


def _literal(text: str) -> str:
    return text.replace("$", "$$")


def _portable(path: Path, project: Project, top: str, home: str) -> str:
    """Write a path from the project's folder or from the home folder, as a colleague has them."""
    for folder, name in ((project.folder, top), (Path.home(), home)):
        if path.is_relative_to(folder):
            return name if path == folder else os.path.join(name, path.relative_to(folder))
    return str(path)
