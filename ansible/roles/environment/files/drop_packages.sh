# Records an environment's apt packages, and removes those that gpurig added and nothing needs.
# Usage: sh -c THIS RECORD PACKAGE...
set -eu
export DEBIAN_FRONTEND=noninteractive LC_ALL=C PATH=/usr/sbin:/usr/bin:/sbin:/bin
umask 022
mkdir -p /var/lib/gpurig/apt
cd /var/lib/gpurig/apt
wanted=$(
    printf '%s\n' "$@"
    find . -name 'wanted-*' ! -name "${0##*/}" -exec cat {} +
)
dropped=$(find . -name 'added-*' | cut -c9- | grep -vxF "$wanted" || true)

unneeded() { apt-get --simulate autoremove | sed -n 's/^Remv \([^ ]*\).*/\1/p'; }
if [ -n "$dropped" ]; then
    # Packages that were unneeded already must stay. Their list is saved in case this run is killed.
    if [ ! -e unneeded ]; then { echo none && unneeded; } >unneeded.new && mv unneeded.new unneeded; fi
    for package in $dropped; do apt-mark auto "$package" >/dev/null 2>&1 || true; done
    unneeded | grep -vxFf unneeded |
        xargs -r apt-get -qq -o Dpkg::Use-Pty=false -o DPkg::Lock::Timeout=600 remove
    for package in $dropped; do rm "added-$package"; done
fi
rm -f unneeded
printf '%s\n' "$@" >"$0"
