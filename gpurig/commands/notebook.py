"""`notebook`: serves JupyterLab for the project's image."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from gpurig.commands.run import RunPlan, prepare
from gpurig.findings import Finding
from gpurig.lock.file import read_lock
from gpurig.progress import Progress
from gpurig.run.docker_client import Process
from gpurig.run.notebook import notebook_folder, serving
from gpurig.sandbox.machine import Machine
from gpurig.store.store import Store


def prepare_notebook(
    plan: RunPlan, agrees: Callable[[str], bool], progress: Progress
) -> tuple[Process, list[Finding], str]:
    """Return the server's process, what the user should know, and the address to open.

    The first --port is the server's own.
    """
    assert plan.project
    _, findings = prepare(plan, agrees, progress)  # This brings the lock up to date.
    lock, machine = read_lock(plan.project.lock_path), Machine(None, progress)
    folder = notebook_folder(lock, Store(progress), lambda: machine.sandbox)
    ports = list(plan.request.ports)
    asked = ports.pop(-len(plan.options.ports)) if plan.options.ports else None
    request, address = serving(replace(plan.request, ports=ports), folder, lock.python, asked)
    # Within Docker's own network, the published port alone decides who can connect.
    listen = request.ports[0].address if isinstance(plan.image, Path) else "0.0.0.0"
    request = replace(request, command=[*request.command, f"--ip={listen}"])
    return prepare(replace(plan, request=request), agrees, Progress())[0], findings, address
