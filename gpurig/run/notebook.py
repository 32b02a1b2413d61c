"""Gets JupyterLab for an image, outside its lock, and says how to start it there.

The server has packages of its own. The kernel has the image's, and only those more that it needs.
"""

import json
import secrets
import socket
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from gpurig.findings import BadInput
from gpurig.image.unpack import unpack
from gpurig.layers.build import build_layers
from gpurig.layers.environment import PREFIX, site_packages
from gpurig.layers.plan import LayerPlan, plan_layers
from gpurig.lock.model import Lock, Wheel, json_sha256
from gpurig.lock.pypi import pin_release
from gpurig.lock.uv import NoSolution, Uv
from gpurig.run.request import Request
from gpurig.sandbox.base import Sandbox
from gpurig.spec.run_settings import LOOPBACK, Mount, Port
from gpurig.store.cache import cache_folder, file_lock, mark_used, scratch
from gpurig.store.store import Store

_PLACE = "/opt/gpurig-notebook"
_USUAL_PORT = 8888
_SERVER = "import sys; sys.path.insert(0, {!r}); from jupyterlab.labapp import main; main()"
_KERNEL = (
    "import sys; sys.path.append({!r}); "
    "from ipykernel.kernelapp import launch_new_instance; launch_new_instance()"
)


def notebook_folder(lock: Lock, store: Store, sandbox: Callable[[], Sandbox]) -> Path:
    """Return a folder of the cache with the server and the kernel for this environment."""
    installed = {it.name: it.version for it in lock.pypi.installed.packages}
    folder = cache_folder("notebooks") / json_sha256(lock.python, installed)
    with file_lock(folder.with_suffix(".lock")):
        if not folder.exists():
            store.progress.say(f"Getting JupyterLab for Python {lock.python}")
            [python] = (it for it in plan_layers(lock) if it.kind == "python")
            parts = {
                "server": _wheels("jupyterlab", lock.python, {}, store),
                "kernel": _wheels("ipykernel", lock.python, installed, store),
            }
            plans = [LayerPlan(name, "wheels", it, (python,)) for name, it in parts.items()]
            with scratch() as work:
                (work / "all").mkdir()
                for layer in build_layers(plans, lock, store, sandbox):
                    with layer.entries() as entries:
                        unpack(entries, work / "all" / layer.name, keep_owners=False)
                _write_kernel_spec(work / "all", lock.python)
                (work / "all").rename(folder)
    mark_used(folder / "kernels/python3/kernel.json")
    return folder


def _wheels(
    name: str, python: str, installed: Mapping[str, str], store: Store
) -> tuple[Wheel, ...]:
    """Return the wheels that a package needs beside the `installed` ones, whose versions hold."""
    uv = Uv(python)
    held = [f"{it}=={version}" for it, version in installed.items() if "+" not in version]
    try:
        # A package that was built from source has no wheel for uv to read, so any is allowed.
        pins = uv.resolve([name], preferred=held)
        clashes = [it for it in pins if installed.get(it, pins[it].version) != pins[it].version]
        pins = uv.resolve([name], held) if clashes else pins
    except NoSolution as error:
        problem = f"No {name} fits the image's packages:\n{error}"
        raise BadInput.of("unsolvable", problem, f"Run `gpurig add {name}`.") from None
    offers = uv.offers((it, str(pin.version)) for it, pin in pins.items() if it not in installed)
    files = (pin_release(it, offers[it], python, (), (), store) for it in sorted(offers))
    return tuple(Wheel(**dict(it)) for it in files)


def _write_kernel_spec(folder: Path, python: str) -> None:
    start = _KERNEL.format(f"{_PLACE}/kernel{site_packages(python)}")
    command = [f"{PREFIX}/bin/python", "-c", start, "-f", "{connection_file}"]
    spec = {"argv": command, "display_name": f"Python {python}", "language": "python"}
    (folder / "kernels/python3").mkdir(parents=True)
    (folder / "kernels/python3/kernel.json").write_text(json.dumps(spec))


def serving(request: Request, folder: Path, python: str, asked: Port | None) -> tuple[Request, str]:
    """Return the request that serves JupyterLab, and the address to open."""
    number, token = asked.outside if asked else _free_port(), secrets.token_hex(24)
    port = Port(asked.address if asked else LOOPBACK, number, number)
    server = f"{_PLACE}/server{PREFIX}"
    command = [
        f"{PREFIX}/bin/python",
        "-c",
        _SERVER.format(f"{_PLACE}/server{site_packages(python)}"),
    ]
    command += [f"--port={number}", "--port-retries=0", "--no-browser", "--allow-root"]
    command += [f"--app-dir={server}/share/jupyter/lab", "--log-level=WARN"]
    variables = {
        "JUPYTER_TOKEN": token,
        "JUPYTER_PATH": f"{_PLACE}:{server}/share/jupyter",
        "JUPYTER_CONFIG_PATH": f"{server}/etc/jupyter",
    }
    changed = replace(
        request,
        command=command,
        mounts=[*request.mounts, Mount(folder, _PLACE, read_only=True)],
        ports=[port, *request.ports],
        variables={**request.variables, **variables},
    )
    return (
        changed,
        f"http://{LOOPBACK if port.is_private else socket.getfqdn()}:{number}/lab?token={token}",
    )


def _free_port() -> int:
    with suppress(OSError), socket.create_server((LOOPBACK, _USUAL_PORT)):
        return _USUAL_PORT
    with socket.create_server((LOOPBACK, 0)) as any_port:
        return int(any_port.getsockname()[1])
