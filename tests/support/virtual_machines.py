"""Hosts that really boot: Debian 12 in QEMU, with GRUB, systemd, nouveau and sshd on loopback.

Making the disk needs root, mmdebstrap and fdisk. It is kept beside the other test tools. KVM is
used where the processor supports it, and software emulation elsewhere.
"""

import hashlib
import os
import re
import shlex
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from gpurig.store.cache import file_lock, scratch
from tests.support.debian_programs import MIRROR
from tests.support.hosts import Host, write_client_files
from tests.support.tools import TOOLS

# The address at which a guest finds this machine's loopback.
LOOPBACK = "10.0.2.2"
PASSWORD = "open sesame"
_BOOT_SECONDS = 1200
_PACKAGES = (
    "systemd-sysv,udev,dbus,openssh-server,sudo,cron,grub-pc,initramfs-tools,ca-certificates"
)
# It runs in the new system. That gets no Python, since provision has to bring it.
_SETUP = rf"""
useradd --create-home --shell /bin/bash admin
useradd --create-home --shell /bin/bash --groups sudo careful
echo 'careful:{PASSWORD}' | chpasswd
echo 'admin ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers.d/admin
echo box >/etc/hostname
echo '127.0.0.1 localhost box' >/etc/hosts
echo '/dev/vda1 / ext4 defaults 0 1' >/etc/fstab
printf '[Match]\nName=en*\n[Network]\nAddress=10.0.2.15/24\nGateway={LOOPBACK}\n' \
    >/etc/systemd/network/qemu.network
systemctl enable systemd-networkd
systemctl disable apt-daily.timer apt-daily-upgrade.timer
printf 'GRUB_TIMEOUT=0\nGRUB_CMDLINE_LINUX="console=ttyS0 mitigations=off"\n' >>/etc/default/grub

# The tests' keys come from QEMU, so that one disk serves them all.
cat >/etc/systemd/system/test-keys.service <<'END'
[Unit]
Before=ssh.service
[Service]
Type=oneshot
ExecStart=/sbin/modprobe qemu_fw_cfg
ExecStart=sh -c 'cd /sys/firmware/qemu_fw_cfg/by_name/opt; \
    install -m 600 host_key/raw /run/host_key; install -m 644 key/raw /run/authorized'
[Install]
RequiredBy=ssh.service
END
systemctl enable test-keys
printf 'HostKey /run/host_key\nAuthorizedKeysFile /run/authorized\n' \
    >/etc/ssh/sshd_config.d/test.conf

# With a card, udev would load nouveau from the initramfs unless it is blocked there. So does this.
printf '#!/bin/sh\n. /usr/share/initramfs-tools/hook-functions\n%s\n' \
    '[ "$1" = prereqs ] || manual_add_modules nouveau' >/etc/initramfs-tools/hooks/card
printf '#!/bin/sh\n[ "$1" = prereqs ] || modprobe --use-blacklist nouveau\n' \
    >/etc/initramfs-tools/scripts/init-top/card
chmod +x /etc/initramfs-tools/hooks/card /etc/initramfs-tools/scripts/init-top/card
printf 'MODULES=list\nCOMPRESS=gzip\n' >/etc/initramfs-tools/conf.d/small
printf 'virtio_pci\nvirtio_blk\next4\n' >>/etc/initramfs-tools/modules

# The oldest kernel in the archive, so that a test can upgrade it.
oldest=$(apt-cache pkgnames linux-image-6.1. | grep -E '[0-9]-amd64$' | sort -V | head -n 1)
# The driver would bring the compiler, which takes minutes to unpack under emulation.
apt-get -qq install --no-install-recommends "$oldest" gcc make dpkg-dev
"""
_PARTITION_BYTES = 1024 * 1024


@dataclass
class VirtualMachine(Host):
    """`container` is QEMU's process."""

    disk: Path

    def run(self, script, user="root"):
        command = shlex.join(["sudo", "-iu", user, "sh", "-es"])
        done = self._ssh(command, input=script)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def power_on(self, *arguments):
        command = [
            *("qemu-system-x86_64", *_processor(), "-smp", "2", "-m", "3G"),
            *("-display", "none", "-serial", f"file:{self.disk}.console"),
            # Killing QEMU loses the guest's own cache, as a power cut would.
            *("-drive", f"file={self.disk},if=virtio,format=raw"),
            *("-nic", f"user,model=virtio-net-pci,hostfwd=tcp:127.0.0.1:{self.port}-:22"),
            *("-fw_cfg", f"opt/host_key,file={self.folder}/host_key"),
            *("-fw_cfg", f"opt/key,file={self.folder}/key.pub"),
        ]
        self.container = subprocess.Popen([*command, *arguments], stdin=subprocess.DEVNULL)
        self._wait_for_boot()

    def cut_power(self):
        self.container.kill()
        self.container.wait()

    def cut_power_when(self, condition, run):
        """Calls `run`, and cuts the power as soon as a shell command succeeds on the machine."""
        with ThreadPoolExecutor() as pool:
            running = pool.submit(run)
            watch = f"timeout 5 sh -c {shlex.quote(f'until {condition}; do sleep 0.05; done')}"
            while self._ssh(f"sudo {watch}").returncode:
                assert not running.done(), running.result().stdout
            self.cut_power()
        return running.result()

    def reboot(self):
        before = self.boot_id
        self._ssh("sudo systemctl reboot")
        self._wait_for_boot(after=before)

    @property
    def boot_id(self):
        return self._ssh("cat /proc/sys/kernel/random/boot_id").stdout

    def _wait_for_boot(self, after=""):
        deadline = time.monotonic() + _BOOT_SECONDS
        while self.boot_id in ("", after):
            is_alive = self.container.poll() is None and time.monotonic() < deadline
            assert is_alive, Path(f"{self.disk}.console").read_text(errors="replace")[-3000:]
            time.sleep(0.5)

    def _ssh(self, command, **options):
        ssh = [self.folder / "bin/ssh", "-i", self.key, "-p", str(self.port)]
        ssh += ["-o", "ConnectTimeout=5", "-o", "ServerAliveInterval=30", "admin@127.0.0.1"]
        return subprocess.run([*ssh, command], capture_output=True, text=True, **options)


def _processor():
    # Within a virtual machine, /dev/kvm can be PVM's, which hangs on an ordinary kernel.
    has_hardware = re.search(r"\b(vmx|svm)\b", Path("/proc/cpuinfo").read_text())
    if has_hardware and os.access("/dev/kvm", os.R_OK | os.W_OK):
        return ["-accel", "kvm", "-cpu", "host"]
    # Emulated vector instructions are slower than plain code.
    return ["-accel", "tcg", "-cpu", "qemu64"]


@contextmanager
def virtual_machine(folder, base=None):
    """Boots a copy of the disk `base`, by default that of a bare host."""
    with scratch() as work:
        copy_disk(base or debian_disk(), work / "disk")
        with _booted(folder, work / "disk") as machine:
            yield machine


def copy_disk(source, destination):
    _run("cp", "--sparse=always", source, destination)


@contextmanager
def _booted(folder, disk, *arguments):
    write_client_files(folder)
    with socket.create_server(("127.0.0.1", 0)) as spare:
        machine = VirtualMachine(None, spare.getsockname()[1], folder, disk)
    with (folder / "known_hosts").open("a") as known:
        known.write(f"[127.0.0.1]:{machine.port} {machine.host_key}\n")
    try:
        machine.power_on(*arguments)
        yield machine
    finally:
        if machine.container:
            machine.cut_power()


def debian_disk(name="bare", script=""):
    """`script` runs in the new system before its first boot, at this machine's own speed."""
    # Old kernels leave the archive, so a disk is made again each month.
    recipe = (_PACKAGES, _SETUP + script, MIRROR, time.strftime("%Y-%m"))
    disk = TOOLS / f"{name}-{hashlib.sha256(repr(recipe).encode()).hexdigest()[:12]}.disk"
    TOOLS.mkdir(exist_ok=True)
    with file_lock(TOOLS / f"{name}-disk.lock"):
        if not disk.exists():
            for stale in TOOLS.glob(f"{name}-*.disk"):
                stale.unlink()
            with scratch() as work:
                _make_disk(work, disk.with_suffix(".partial"), _SETUP + script)
            disk.with_suffix(".partial").rename(disk)
    return disk


def _make_disk(work, disk, script):
    root = work / "root"
    (work / "setup").write_text(script)
    hook = f'--customize-hook=chroot "$1" sh -ec "$(cat {work}/setup)"'
    source = f"deb {MIRROR} bookworm main"
    _run(
        "mmdebstrap", "--variant=minbase", f"--include={_PACKAGES}", hook, "bookworm", root, source
    )
    (root / "etc/resolv.conf").write_text("nameserver 10.0.2.3\n")
    disk.unlink(missing_ok=True)
    _run("truncate", "--size=12G", disk)
    _run("sfdisk", disk, input=f"start={_PARTITION_BYTES // 512}, bootable")
    _run(
        "mke2fs",
        "-t",
        "ext4",
        "-d",
        root,
        "-E",
        f"offset={_PARTITION_BYTES},nodiscard",
        disk,
        "11G",
    )
    # GRUB can install itself only on a disk that is mounted, so the first boot does without it.
    [kernel], [initramfs] = root.glob("boot/vmlinuz-*"), root.glob("boot/initrd.img-*")
    direct = ["-kernel", kernel, "-initrd", initramfs, "-append", "root=/dev/vda1 console=ttyS0"]
    with _booted(work, disk, *direct) as machine:
        machine.run("grub-install /dev/vda; update-grub")
        shut_down(machine)


def shut_down(machine):
    """Ends a machine cleanly, so that others can start from copies of its disk."""
    machine.run("systemd-run --on-active=1 --timer-property=AccuracySec=1ms systemctl poweroff")
    machine.container.wait(_BOOT_SECONDS)


def _run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr[-3000:]
