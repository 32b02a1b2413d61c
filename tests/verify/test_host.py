"""A provisioned host has the image's files, unchanged, and the host's system still works."""

import pytest

from gpurig.layers.environment import plain_variables

pytestmark = pytest.mark.needs("host")
MOST_NAMED = 10


@pytest.mark.finding("file-changed")
def test_files_are_as_installed(target, installation):
    trees, files = installation.manifest["trees"], installation.manifest["files"]
    listing = target.run(["find", *trees, "-printf", r"%p\0%y %m %l\0"]).stdout.split("\0")
    found = dict(zip(listing[::2], listing[1::2], strict=False))
    hashing = ["find", *trees, "-type", "f", "-exec", "sha256sum", "--zero", "{}", "+"]
    hashes = {it[66:]: it[:64] for it in target.run(hashing, seconds=1800).stdout.split("\0")}

    def fault(path, kind, mode, size, content, *_):
        if path not in found:
            return "is missing"
        if kind == "file":
            same = (found[path], hashes.get(path)) == (f"f {mode:o} ", content)
        else:
            same = (
                found[path].startswith("d ") if kind == "dir" else found[path] == f"l 777 {content}"
            )
        return None if same else "was changed"

    wrong = [f"{path} {it}" for path, row in files.items() if (it := fault(path, *row))]
    more = f"; and {len(wrong) - MOST_NAMED} more" if len(wrong) > MOST_NAMED else ""
    assert not wrong, "; ".join(wrong[:MOST_NAMED]) + more


@pytest.mark.needs("default-prefix")
def test_apt_packages_are_installed(host, lock):
    listing = host.check_output("dpkg-query -Wf %s", "${db:Status-Status} ${Package} ${Provides}\n")
    rows = (line.replace(",", " ").split() for line in listing.splitlines())
    installed = {word for status, *names in rows if status == "installed" for word in names}
    absent = [it for it in lock.debian.requests if it.partition("=")[0] not in installed]
    assert not absent, f"not installed: {absent}"


@pytest.mark.needs("default-prefix")
def test_ssh_commands_and_cron_get_the_variables(host, lock):
    """Neither reads a login script. Both get their variables from /etc/environment, through PAM."""
    lines = host.file("/etc/environment").content_string.splitlines()
    found = {name: value.strip('"') for name, _, value in (it.partition("=") for it in lines)}
    wrong = [
        name
        for name in ("CUDA_HOME", "CUDA_VERSION")
        if found.get(name) != plain_variables(lock)[name]
    ]
    wrong += [] if found.get("PATH", "").startswith("/opt/gpurig/bin:") else ["PATH"]
    assert not wrong, f"/etc/environment does not set {wrong}"


def test_system_python_still_works(host, layout):
    code = "import ctypes, ssl; print(open('/proc/self/maps').read(), ssl.__file__)"
    process = host.run("[ ! -e /usr/bin/python3 ] || /usr/bin/python3 -B -c %s", code)
    assert process.succeeded, process.stderr
    assert f"{layout.prefix}/" not in process.stdout, (
        "/usr/bin/python3 loads the environment's files"
    )
