"""Every kind of shell gets the variables, and no stub or driver can be loaded."""

import posixpath

import pytest

from gpurig.layers.environment import STUBS, environment

SHELLS = {
    "non-login": "bash -c %s",
    "login": "bash -lc %s",
    # As after `su -` or over SSH: none of the image's ENV is inherited.
    "fresh-login": 'env -i HOME="$HOME" bash -lc %s',
}
# An environment at a custom prefix must be activated, so login shells are not checked there.
EACH_SHELL = [
    pytest.param(name, marks=[] if name == "non-login" else pytest.mark.needs("default-prefix"))
    for name in SHELLS
]
DRIVER_FILES = ("libcuda.so*", "libnvidia-ml.so*", "nvidia*.ko*")


@pytest.mark.parametrize("shell", EACH_SHELL)
def test_shell_has_the_variables(host, lock, layout, shell):
    listing = host.check_output(SHELLS[shell], "env -0")
    found = dict(pair.partition("=")[::2] for pair in listing.split("\0"))
    wrong = [
        f"{name} is {found.get(name)!r}, not {value!r}"
        for name, value in environment(lock, layout).items()
        if not is_acceptable(name, found.get(name, ""), value)
    ]
    assert not wrong, "; ".join(wrong)


def is_acceptable(name, found, expected):
    """Tell whether a variable's value is acceptable.

    An image built FROM this one may add folders to a search path, or choose another language.
    """
    if name == "LANG":
        return bool(found)
    if name in ("PATH", "LD_LIBRARY_PATH", "LIBRARY_PATH"):
        # On a host, only root has the sbin folders.
        return {it for it in expected.split(":") if "sbin" not in it} <= set(found.split(":"))
    return found == expected


@pytest.mark.parametrize("shell", EACH_SHELL)
def test_shell_finds_our_python(host, layout, shell):
    found = host.run(SHELLS[shell], "command -v python python3 pip").stdout.split()
    assert found == [f"{layout.prefix}/bin/{name}" for name in ("python", "python3", "pip")], found


@pytest.mark.finding("stub-library-loaded")
def test_stubs_are_not_found_at_run_time(host, python):
    searched = host.run("cat /etc/ld.so.conf /etc/ld.so.conf.d/*; /sbin/ldconfig -p").stdout
    for shell in SHELLS.values():
        searched += "\n" + host.check_output(shell, 'echo "LD_LIBRARY_PATH=$LD_LIBRARY_PATH"')
    offending = [line.strip() for line in searched.splitlines() if "/stubs" in line]
    assert not offending, f"the loader searches the stubs: {offending}"

    mapped = python("""
        import ctypes
        for name in ("libcuda.so.1", "libcuda.so"):
            try:
                ctypes.CDLL(name)
            except OSError:
                pass
        result = open("/proc/self/maps").read()
    """)
    assert "/stubs/" not in mapped, "loading libcuda gives the stub"


@pytest.mark.needs("image")
@pytest.mark.finding("driver-in-image")
def test_image_holds_no_driver(host):
    names = " -o ".join(f"-name '{pattern}'" for pattern in DRIVER_FILES)
    found = host.check_output(f"find / -xdev -type f '(' {names} ')'").splitlines()
    # The container runtime mounts the host's driver, file by file.
    mounted = {line.split()[4] for line in host.run("cat /proc/self/mountinfo").stdout.splitlines()}
    baked = [path for path in found if path not in mounted and posixpath.dirname(path) != STUBS]
    assert not baked, f"the image holds driver files: {baked}"
