# Removes the driver that gpurig installed, and lets nouveau load again at the next boot.
# Usage: sh -c THIS DROP_COMMAND DRIVER_PACKAGE...
set -eu
export DEBIAN_FRONTEND=noninteractive PATH=/usr/sbin:/usr/bin:/sbin:/bin
rm -f /etc/systemd/system/gpurig-gpus.service /etc/systemd/system/*.wants/gpurig-gpus.service
[ ! -d /run/systemd/system ] || systemctl daemon-reload
[ $# = 0 ] || apt-mark unhold "$@"
eval "$0 +driver"
# Release 0.1.0 did not note the driver's packages.
[ $# = 0 ] || apt-get -qq -o Dpkg::Use-Pty=false -o DPkg::Lock::Timeout=600 purge "$@"
[ ! -e /etc/dkms/gpurig-sign ] || sed -i '\|^sign_tool=/etc/dkms/gpurig-sign$|d' /etc/dkms/framework.conf || true
# This file marks the driver as gpurig's, so it goes last.
rm -f /etc/dkms/gpurig-sign /etc/modprobe.d/gpurig-nouveau.conf
if command -v update-initramfs >/dev/null; then update-initramfs -u -k all; fi
