"""What is installed is what the lock pins."""

import re

import pytest
from packaging.utils import canonicalize_name
from packaging.version import Version

from gpurig.frameworks import PACKAGES
from gpurig.layers.environment import CARRIED_SPEC
from gpurig.lock.consistency import requested_names
from gpurig.spec.load import parse_spec

ABSENT = re.compile(r"requires (\S+), which is not installed")


def differences(pinned, installed):
    return "; ".join(
        f"{name} is {installed.get(name, 'missing')}, not {version}"
        for name, version in pinned.items()
        if installed.get(name) != version
    )


@pytest.mark.needs("image")
@pytest.mark.needs("debian-base")
def test_system_is_debian_12(host):
    release = host.file("/etc/os-release").content_string
    assert {"ID=debian", 'VERSION_ID="12"'} <= set(release.splitlines()), release


@pytest.mark.needs("image")
@pytest.mark.needs("debian-base")
def test_debian_packages_match_the_lock(host, lock):
    listing = host.check_output("dpkg-query -Wf %s", "${db:Status-Status} ${Package} ${Version}\n")
    rows = [line.split() for line in listing.splitlines()]
    installed = {row[1]: row[2] for row in rows if row[0] == "installed"}
    pinned = {deb.name: deb.version for deb in lock.debian.base + lock.debian.extra}
    wrong = differences(pinned, installed)
    assert not wrong, wrong
    names = host.check_output("dpkg-query -Wf %s", "${Package} ${Provides} ").replace(",", " ")
    asked = {re.split("[=:]", it)[0] for it in lock.debian.requests}
    absent = sorted(asked - set(names.split()))
    assert not absent, f"{', '.join(absent)} was asked for, and is not installed"


def test_python_matches_the_lock(python, lock):
    version = python("import platform; result = platform.python_version()")
    assert version == lock.python, f"Python is {version}, not {lock.python}"


def installed_packages(python):
    listed = python("""
        import subprocess
        listing = [sys.executable, "-m", "pip", "list", "--format=json", "--isolated"]
        result = json.loads(subprocess.check_output(listing + ["--disable-pip-version-check"]))
    """)
    return {canonicalize_name(it["name"]): Version(it["version"]).public for it in listed}


def test_wheels_match_the_lock(python, lock):
    installed = installed_packages(python)
    # A step may supply a package as plain files, which pip does not list.
    asked = requested_names(lock) - {step.name for step in lock.steps}
    absent = sorted((asked | lock.pypi.required_by.keys()) - installed.keys())
    pinned = {wheel.name: Version(wheel.version).public for wheel in lock.pypi.wheels}
    wrong = differences(pinned, installed)
    assert not wrong, wrong
    assert not absent, f"{', '.join(absent)} was asked for, and is not installed"


def test_wheels_have_their_dependencies(host, lock, layout):
    """pip does not know that tensorflow-gpu, say, meets a requirement for tensorflow."""
    checked = host.run(f"{layout.prefix}/bin/pip check")
    held = [it for it in PACKAGES.values() if lock.wheel_of(it)]

    def has_another_name(name):
        return not lock.wheel(name) and any(it.is_held_by(name) for it in held)

    unmet = [
        line
        for line in (checked.stdout + checked.stderr).splitlines()
        if not (absent := ABSENT.search(line)) or not has_another_name(absent[1])
    ]
    assert checked.succeeded or (checked.stdout and not unmet), "\n".join(unmet)


def test_carried_spec_is_the_locked_one(host, lock, layout):
    path = layout.moved(CARRIED_SPEC)
    spec = parse_spec(host.file(path).content, path)
    assert spec.sha256 == lock.spec_sha256, f"{path} is not the spec of the lock beside it"
