#!/bin/sh
# Loads the new driver if that can be done without a reboot.
# Prints "loaded", "reboot", or "rejected" and then the key that the kernel must be told to trust.
PATH=/usr/sbin:/usr/bin:/sbin:/bin
export LC_ALL=C

# A module that is in use, as by a desktop or a job, cannot be unloaded.
for module in nouveau nvidia_uvm nvidia_drm nvidia_modeset nvidia; do
    [ ! -d "/sys/module/$module" ] || rmmod "$module"
done 2>&1

if said=$(modprobe nvidia 2>&1) && nvidia-smi --list-gpus 2>&1; then
    if [ -d /run/systemd/system ]; then
        if systemctl -q is-enabled nvidia-fabricmanager 2>/dev/null; then
            systemctl restart nvidia-fabricmanager || exit
        fi
        systemctl restart gpurig-gpus || exit
    fi
    echo loaded
    exit
fi
echo "$said"
case $said in
*"Key was rejected"* | *"Required key not available"*)
    echo rejected
    [ -e /var/lib/shim-signed/mok/MOK.der ] && echo /var/lib/shim-signed/mok/MOK.der || echo /var/lib/dkms/mok.pub
    ;;
*) echo reboot ;;
esac
