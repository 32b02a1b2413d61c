# Records the apt packages that an owner wants, and removes those that gpurig added and none wants.
# An owner is a prefix with - for each /, or +driver, +containers or +ansible.
# Usage: sh -c THIS OWNER PACKAGE...
set -eu
export DEBIAN_FRONTEND=noninteractive LC_ALL=C PATH=/usr/sbin:/usr/bin:/sbin:/bin
umask 022
mkdir -p /var/lib/gpurig/apt
cd /var/lib/gpurig/apt
wanted=$(
    printf '%s\n' "$@"
    find . -name 'wanted*' ! -name "wanted$0" -exec cat {} +
)
dropped=$(find . -name 'added-*' | cut -c9- | grep -vxF "$wanted" || true)

unneeded() { apt-get --simulate autoremove | sed -n 's/^Remv \([^ ]*\).*/\1/p'; }
if [ -n "$dropped" ]; then
    # Packages that were unneeded already must stay. Their list is saved in case this run is killed.
    if [ ! -e unneeded ]; then { echo none && unneeded; } >unneeded.new && mv unneeded.new unneeded; fi
    for package in $dropped; do apt-mark auto "$package" >/dev/null 2>&1 || true; done
    # The driver's settings would go on blocking nouveau. Other packages' may have been edited.
    [ "$0" = +driver ] && verb=purge || verb=remove
    unneeded | grep -vxFf unneeded |
        xargs -r apt-get -qq -o Dpkg::Use-Pty=false -o DPkg::Lock::Timeout=600 "$verb"
    echo dropped
    for package in $dropped; do rm "added-$package"; done
fi
rm -f unneeded
if [ $# = 0 ]; then
    rm -f "wanted$0"
    rmdir /var/lib/gpurig/apt /var/lib/gpurig 2>/dev/null || true
else
    printf '%s\n' "$@" >"wanted$0"
fi
