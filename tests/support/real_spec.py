"""The default spec on a host, verified and compared with its image."""

from gpurig.layers.assemble import assemble_image
from gpurig.progress import Progress
from gpurig.sandbox.machine import Machine
from gpurig.spec.project import open_project
from gpurig.store.store import Store
from tests.support.running import default_lock, gpurig


def assert_default_spec_installs(host, release):
    flags = ["--spec", "cuda10.2", *host.flags, "--no-driver", "--json"]
    [first] = gpurig("provision", *flags, env=host.env).succeeded().json["hosts"]
    assert (first["passed"] > 25, first["failed"]) == (True, 0)
    said = host.ssh("python -c 'import torch; print(torch.__version__)'; cat /etc/debian_version")
    assert said.startswith(f"1.12.1+cu102\n{release}")
    listing = host.run("find /opt/gpurig /usr/local/cuda -type f -exec sha256sum {} +")
    assert {line[66:]: line[:64] for line in listing.splitlines()} == _image_files()
    again = gpurig("provision", *flags, "--no-verify", env=host.env).succeeded()
    assert again.json["hosts"][0]["changed"] == 0


def _image_files():
    machine, dotfiles = Machine(None, Progress()), open_project("cuda10.2").dotfiles
    image = assemble_image(default_lock(), dotfiles, Store(Progress()), lambda: machine.sandbox)
    hashes = {}
    for layer in image.layers:
        with layer.entries() as entries:
            files = (it for it in entries if it.kind == "file")
            inside = ("opt/gpurig/", "usr/local/cuda/")
            hashes |= {f"/{it.path}": it.sha256() for it in files if it.path.startswith(inside)}
    return hashes
