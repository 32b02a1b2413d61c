"""A stand-in for NVIDIA's apt repository of the container toolkit."""

import subprocess

from gpurig.store.store import file_sha256
from tests.support.debian_repo import deb_bytes


def serve_container_toolkit(server, gpg):
    repository = server.folder / "stable/deb/amd64"
    repository.mkdir(parents=True)
    runtime = {f"usr/bin/nvidia-container-runtime{it}": "#!/bin/sh\n" for it in ("", "-hook")}
    (repository / "a.deb").write_bytes(deb_bytes("nvidia-container-toolkit", "1.0", files=runtime))
    sign_flat_repository(repository, gpg)
    (server.folder / "gpgkey").write_bytes(gpg("--armor", "--export"))


def sign_flat_repository(folder, gpg):
    index = subprocess.check_output(["dpkg-deb", "--field", folder / "a.deb"], text=True)
    index += "Filename: a.deb\nSize: {1}\nSHA256: {0}\n".format(*measured(folder / "a.deb"))
    (folder / "Packages").write_text(index)
    release = "Date: Sat, 11 Jul 2020 10:00:00 UTC\nSHA256:\n {} {} Packages\n"
    signed = gpg("--clearsign", data=release.format(*measured(folder / "Packages")).encode())
    (folder / "InRelease").write_bytes(signed)


def measured(path):
    return file_sha256(path), path.stat().st_size
