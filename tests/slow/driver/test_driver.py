"""The real 470 driver on a virtual machine. The tests follow one host's life, and run in order.

Only the card is faked: as an entry on the PCI bus, and by an nvidia-smi that answers once the real
module has got as far as looking for a device.

Under emulation each build of the module is very slow. So the whole life is lived by a host on which
the packages were installed and the modules built before its first boot: `-k built`. A bare host
lives it as far as the second run, and builds the module once: `-k bare`.
"""

import shlex

import pytest

from gpurig import shipped
from tests.support.debian_programs import MIRROR
from tests.support.provisioning import SPEC
from tests.support.running import gpurig
from tests.support.virtual_machines import debian_disk, virtual_machine

pytestmark = pytest.mark.xdist_group("virtual_machines")

K80 = ["--gpu", "k80"]
SMI = "/usr/lib/nvidia/tesla-470/nvidia-smi"
STAND_IN = f"""
dpkg-divert --no-rename --divert {SMI}.real --add {SMI}
install -D /dev/stdin {SMI} <<'END'
#!/bin/sh
[ ! -d /sys/module/nouveau ] && sudo modprobe nvidia 2>&1 | grep -q 'No such device' || exit 9
case $1 in --query-gpu=driver_version) /usr/sbin/modinfo -F version nvidia-tesla-470 ;; esac
END
sync
"""
ON_THE_BUS = """
mount -t tmpfs none /sys/bus/pci/devices
mkdir /sys/bus/pci/devices/0000:00:1e.0; cd /sys/bus/pci/devices/*
echo 0x10de >vendor; echo 0x030200 >class; echo 0x102d >device
"""
NOTE = shlex.quote((shipped.ANSIBLE / "roles/plugins/files/note_packages.sh").read_text())
# This is how a run leaves a host if it is killed once apt has finished.
BUILT = f"""
kernel=${{oldest#linux-image-}}
packages="dkms linux-headers-$kernel linux-headers-amd64 nvidia-persistenced
    nvidia-tesla-470-kernel-dkms nvidia-tesla-470-smi libnvidia-tesla-470-cuda1
    libnvidia-tesla-470-cfg1"
sh -c {NOTE} +driver $packages
sh -c {NOTE} +ansible python3 python3-apt
cp /boot/initrd.img-$kernel /tmp
echo 'deb {MIRROR} bookworm contrib non-free' >/etc/apt/sources.list.d/driver.list
apt-get -qq update
apt-get -qq install --no-install-recommends $packages python3 python3-apt
rm /etc/apt/sources.list.d/driver.list
dkms autoinstall -k "$kernel"
mv /tmp/initrd.img-$kernel /boot
"""
# DKMS would build for the newest kernel as well as the running one, so let them be the same.
UPGRADED = 'apt-get -qq install --no-install-recommends --purge linux-image-amd64 "$oldest-"'
RUN_SECONDS = 4 * 3600
LOAD = "modprobe nvidia 2>&1 || :"
NOUVEAU = "grep -c ^nouveau /proc/modules || :"
DISKS = {"built": ("built", BUILT), "bare": ("upgraded", UPGRADED)}

built_only = pytest.mark.parametrize("machine", ["built"], indirect=True)


@pytest.fixture(scope="module", params=DISKS)
def machine(request, tmp_path_factory):
    disk = debian_disk(*DISKS[request.param])
    with virtual_machine(tmp_path_factory.mktemp("machine"), disk) as booted:
        booted.run(STAND_IN)
        yield booted


@pytest.fixture
def provision(machine, tiny):
    tiny.edit(SPEC.replace("apt: small", ""))
    return lambda *flags: tiny.run(machine, *flags, driver=True, timeout=RUN_SECONDS)


def changes(ran):
    return ran.succeeded().json["hosts"][0]["changed"]


def test_power_cut_in_the_middle_of_the_driver(machine, provision):
    assert machine.run(NOUVEAU) == "1\n"
    # DKMS has started the compiler, or else the initramfs is being written.
    busy = "ls /var/lib/dkms/nvidia*/*/build/conftest/*/*.h || ls /boot/initrd.img-*.new"
    assert machine.cut_power_when(busy, lambda: provision(*K80, "--reboot")).status == 3
    machine.power_on()
    assert machine.run(NOUVEAU) == "1\n"


def test_first_run_reboots_and_resumes(machine, provision):
    boot = machine.boot_id
    ran = provision(*K80, "--reboot").succeeded()
    assert (machine.boot_id != boot, machine.run(NOUVEAU)) == (True, "0\n")
    assert "working for" in ran.stderr
    kernel = machine.run("uname -r").strip()
    assert machine.run("/usr/sbin/modinfo -F vermagic nvidia-tesla-470").split()[0] == kernel
    assert "No such device" in machine.run(LOAD)
    assert "NVRM: No NVIDIA GPU found" in machine.run("dmesg")
    assert machine.run("systemctl is-active gpurig-gpus; dpkg --audit") == "active\n"
    # This package brings the headers of each later kernel.
    assert machine.run("dpkg --get-selections linux-headers-amd64").split()[1] == "install"
    assert machine.ssh("echo $CUDA_VERSION") == "10.2.89\n"


def test_second_run_changes_nothing(machine, provision):
    boot = machine.boot_id
    assert (changes(provision(*K80, "--reboot")), machine.boot_id) == (0, boot)


@built_only
def test_module_is_there_after_a_kernel_upgrade(machine, provision):
    old = machine.run("uname -r")
    machine.run("apt-get -qq install --no-install-recommends linux-image-amd64 </dev/null")
    machine.reboot()
    assert (machine.run("uname -r") != old, machine.run(NOUVEAU)) == (True, "0\n")
    assert "No such device" in machine.run(LOAD)
    assert changes(provision(*K80)) == 0


@built_only
def test_kernel_without_headers_is_diagnosed_and_mended(machine, provision):
    machine.run(
        'dkms uninstall "$(dkms status | cut -d, -f1 | head -n 1)" -k "$(uname -r)"\n'
        'apt-get -qq purge "linux-headers-$(uname -r)" </dev/null\n' + ON_THE_BUS
    )
    ran = gpurig("doctor", *machine.flags, "--json", env=machine.env)
    assert ran.errors[0]["code"] == "kernel-headers-missing"
    assert changes(provision())
    assert "No such device" in machine.run(LOAD)


@built_only
def test_kernel_that_refuses_the_key(machine, provision):
    # This is the rule that Secure Boot turns on. It lasts until the next boot.
    machine.run("echo 1 >/sys/module/module/parameters/sig_enforce")
    [error] = provision(*K80).errors
    assert (error["code"], "/var/lib/dkms/mok.pub" in error["remedy"]) == ("secure-boot", True)
    assert machine.run("stat -c %F /var/lib/dkms/mok.pub") == "regular file\n"


@built_only
def test_removal_gives_the_card_back_to_nouveau(machine, provision):
    assert changes(provision("--remove"))
    assert "470" in machine.run("dkms status")
    assert changes(provision("--remove", "--remove-driver", "--remove-packages"))
    machine.reboot()
    assert machine.run(NOUVEAU) == "1\n"
    assert machine.run("find /etc /opt /var/lib -name '*gpurig*'; apt-mark showhold") == ""
    left = "dpkg --get-selections | cat - /etc/apt/sources.list | grep -E 'nvidia|dkms|non-free'"
    assert machine.run(f"{left} || :") == ""
