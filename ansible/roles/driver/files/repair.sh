#!/bin/sh
# Finishes what a power cut or a kernel without headers left undone. Prints "repaired" if it did.
set -eu
PATH=/usr/sbin:/usr/bin:/sbin:/bin
# dpkg makes sure that its own files reach the disk, but DKMS does not.
is_whole() {
    files=$(find "/lib/modules/$1/updates" -name 'nvidia*.ko*' 2>/dev/null) && [ -n "$files" ] &&
        echo "$files" | xargs modinfo >/dev/null 2>&1
}
for image in /boot/vmlinuz-*; do
    kernel=${image#/boot/vmlinuz-}
    if [ -d "/lib/modules/$kernel/build" ] && ! is_whole "$kernel"; then
        for source in /usr/src/nvidia*/dkms.conf; do
            [ -e "$source" ] || continue
            name=$(basename "${source%/*}")
            dkms remove "${name%-*}/${name##*-}" -k "$kernel" || true
            # An old kernel that the driver does not build for is no reason to stop.
            if dkms install --force "${name%-*}/${name##*-}" -k "$kernel"; then
                echo repaired
            elif [ "$kernel" = "$(uname -r)" ]; then
                exit 1
            fi
        done
    fi
    # The initramfs may hold nouveau without the file that blocks it.
    if command -v lsinitramfs >/dev/null && [ -e "/boot/initrd.img-$kernel" ] &&
        ! lsinitramfs "/boot/initrd.img-$kernel" | grep -q gpurig-nouveau.conf; then
        update-initramfs -u -k "$kernel"
        echo repaired
    fi
done
sync
