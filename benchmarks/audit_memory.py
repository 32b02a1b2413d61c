"""Audits a 10 GB archive: the default image's layers, three times. Target: a heap under 300 MB."""

import json
import resource
import subprocess
import sys
import tarfile
import time
from pathlib import Path

from gpurig.layers.assemble import assemble_image
from gpurig.lock.file import read_lock
from gpurig.progress import Progress
from gpurig.sandbox.machine import Machine
from gpurig.spec.project import open_project
from gpurig.store.cache import scratch
from gpurig.store.store import Store

GPURIG = str(Path(sys.executable).with_name("gpurig"))
MOST_BYTES, COPIES = 300 * 10**6, 3


def write_copies(image, folder):
    """Each copy goes under a different folder, or it would replace the previous copy's files."""
    names = []
    for copy in range(COPIES):
        for layer in image.layers:
            names.append(f"{len(names)}.tar")
            with (
                layer.open() as source,
                tarfile.open(fileobj=source) as old,
                tarfile.open(folder / names[-1], "w", copybufsize=1 << 20) as new,
            ):
                for entry in old:
                    content = old.extractfile(entry) if entry.isfile() else None
                    root = f"copy{copy}/" if copy else ""
                    entry.name, entry.pax_headers = root + entry.name, {}
                    entry.linkname = root * entry.islnk() + entry.linkname
                    new.addfile(entry, content)
    (folder / "config.json").write_bytes(image.config)
    (folder / "manifest.json").write_text(json.dumps([{"Config": "config.json", "Layers": names}]))


def limit_heap():
    """Linux counts all private writable memory against this limit, but not mapped files."""
    resource.setrlimit(resource.RLIMIT_DATA, (MOST_BYTES, MOST_BYTES))


def heap_bytes(pid):
    status = dict(
        line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines()
    )
    return int(status.get("VmData", "0").split()[0]) * 1024


def main():
    project, machine = open_project("cuda10.2"), Machine(None, Progress())
    lock, store = read_lock(project.lock_path), Store(Progress())
    image = assemble_image(lock, project.dotfiles, store, lambda: machine.sandbox)
    with scratch() as folder, (folder / "result").open("w") as output:
        write_copies(image, folder)
        size, peak = sum(path.stat().st_size for path in folder.iterdir()), 0
        command = [GPURIG, "audit", "--image", folder, "--gpu", "k80", "--json"]
        with subprocess.Popen(command, stdout=output, preexec_fn=limit_heap) as process:
            while process.poll() is None:
                peak = max(peak, heap_bytes(process.pid))
                time.sleep(0.02)
        files = json.loads((folder / "result").read_text())["files"]
    print(f"{size / 1e9:.1f} GB, {len(files)} files with GPU code: a heap of {peak / 1e6:.0f} MB")
    return peak > MOST_BYTES


if __name__ == "__main__":
    sys.exit(main())
