#!/bin/sh
# Loads the new driver if that can be done without a reboot. Prints "loaded" or "reboot".
PATH=/usr/sbin:/usr/bin:/sbin:/bin

# A module that is in use, as by a desktop or a job, cannot be unloaded.
for module in nouveau nvidia_uvm nvidia_drm nvidia_modeset nvidia; do
    [ ! -d "/sys/module/$module" ] || rmmod "$module"
done 2>&1

if modprobe nvidia 2>&1 && nvidia-smi --list-gpus 2>&1; then
    if [ -d /run/systemd/system ]; then
        if systemctl -q is-enabled nvidia-fabricmanager 2>/dev/null; then
            systemctl restart nvidia-fabricmanager || exit
        fi
        systemctl restart gpurig-gpus || exit
    fi
    echo loaded
else
    # The initramfs may contain nouveau but not the file that blocks it.
    if command -v update-initramfs >/dev/null; then update-initramfs -u 2>&1; fi
    echo reboot
fi
