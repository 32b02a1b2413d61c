# Notes which of some packages are absent, and so are gpurig's once it has installed them.
# It runs before the installation, so that they are known as gpurig's even if the run is killed.
# Usage: sh -c THIS OWNER PACKAGE...
set -eu
umask 022
mkdir -p /var/lib/gpurig/apt
cd /var/lib/gpurig/apt
for package in "$@"; do
    # shellcheck disable=SC2016 # This is dpkg's field.
    [ "$(dpkg-query -Wf '${db:Status-Status}' "$package" 2>/dev/null)" = installed ] || touch "added-$package"
    grep -qsxF "$package" "wanted$0" || echo "$package" >>"wanted$0"
done
