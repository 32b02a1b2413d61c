"""A signed Debian archive: the real base packages, and tiny ones of our own."""

import hashlib
import lzma
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import PurePosixPath

from debian.debfile import DebFile

from tests.support.python_repos import tar_bytes
from tests.support.tools import tool


@contextmanager
def signing_key():
    """Yield a function that runs gpg with a new key."""
    with tempfile.TemporaryDirectory() as home:  # Short, for the agent's socket.

        def gpg(*arguments, data=None):
            command = [tool("gpg"), "--homedir", home, "--batch", "--quiet", *arguments]
            return subprocess.run(command, input=data, capture_output=True, check=True).stdout

        try:
            gpg("--passphrase", "", "--quick-generate-key", "tests", "rsa2048", "sign", "never")
            yield gpg
        finally:
            subprocess.run([tool("gpgconf"), "--homedir", home, "--kill", "all"], check=True)


def deb_bytes(name, version, depends="", files=None, postinst=None, source=None):
    control = f"Package: {name}\nVersion: {version}\nArchitecture: all\n"
    control += f"Source: {source}\n" if source else ""
    control += "Maintainer: tests\nDescription: tiny\n" + (
        f"Depends: {depends}\n" if depends else ""
    )
    scripts = {"./postinst": f"#!/bin/sh -e\n{postinst}\n"} if postinst else {}
    files = files or {f"usr/bin/{name}": f"#!/bin/sh\necho {name} {version}\n"}
    folders = sorted({f"{it}/" for path in files for it in PurePosixPath(path).parents[:-1]})
    data = {f"./{path}": content for path, content in (dict.fromkeys(folders) | files).items()}
    members = {
        "debian-binary": b"2.0\n",
        "control.tar.xz": tar_bytes({"./control": control, **scripts}, "xz"),
        "data.tar": tar_bytes(data),
    }
    return b"!<arch>\n" + b"".join(
        f"{member:<16}{0:<12}{0:<6}{0:<6}{644:<8}{len(body):<10}`\n".encode()
        + body
        + b"\n" * (len(body) % 2)
        for member, body in members.items()
    )


class DebianRepo:
    def __init__(self, folder, gpg, suite="bookworm"):
        self.folder, self.gpg, self.suite = folder, gpg, suite
        self.records = {}

    def add_real(self, deb, source):
        path = self.folder / deb.file
        path.parent.mkdir(parents=True, exist_ok=True)
        path.symlink_to(source)
        self._list(path)

    def add(self, name, version, **options):
        pool = "pool/main" if self.suite == "bookworm" else "pool/updates/main"
        path = self.folder / pool / f"{name}_{version}_all.deb"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(deb_bytes(name, version, **options))
        self._list(path)

    def _list(self, path):
        with DebFile(str(path)) as deb:
            record = deb.debcontrol()
        record["Filename"] = str(path.relative_to(self.folder))
        record["Size"] = str(path.stat().st_size)
        record["SHA256"] = hashlib.sha256(path.read_bytes()).hexdigest()
        self.records[record["Package"], record["Version"]] = record.dump()

    def publish(self):
        dist = self.folder / "dists" / self.suite
        (dist / "main/binary-amd64").mkdir(parents=True, exist_ok=True)
        plain = "\n".join(self.records.values()).encode()
        lists = {"Packages": plain, "Packages.xz": lzma.compress(plain, preset=0)}
        release = f"Codename: {self.suite}\nDate: Sat, 11 Jul 2020 10:00:00 UTC\n"
        release += "Acquire-By-Hash: yes\nArchitectures: amd64\nComponents: main\nSHA256:\n"
        for name, content in lists.items():
            (dist / "main/binary-amd64" / name).write_bytes(content)
            sha256 = hashlib.sha256(content).hexdigest()
            (dist / "main/binary-amd64/by-hash/SHA256").mkdir(parents=True, exist_ok=True)
            (dist / "main/binary-amd64/by-hash/SHA256" / sha256).write_bytes(content)
            release += f" {sha256} {len(content)} main/binary-amd64/{name}\n"
        (dist / "InRelease").write_bytes(self.gpg("--clearsign", data=release.encode()))
