# Prints what preflight judges. It needs neither Python nor root, and changes nothing.
# Usage: survey.sh PREFIX APT_PACKAGE...
PATH=/usr/sbin:/usr/bin:/sbin:/bin:$PATH
export LC_ALL=C
say() { printf '\ngpurig-fact %s\n' "$*"; }
each() { while IFS= read -r line; do say "$1" "$line"; done; }

prefix=$1
shift
# shellcheck disable=SC2088 # The prefix in the spec starts with a literal tilde.
case $prefix in '~/'*) prefix=${HOME%/}/${prefix#??} ;; esac
say prefix "$prefix"

# shellcheck disable=SC1091
say system "$(. /etc/os-release && echo "$ID-$VERSION_ID")"
say machine "$(uname -m)"
say kernel "$(uname -r)"
say glibc "$(getconf GNU_LIBC_VERSION | cut -d' ' -f2)"
say user "$(id -un)"
say uid "$(id -u)"
if [ "$(id -u)" = 0 ] || sudo -n true 2>/dev/null </dev/null; then say root; fi
# python3-minimal alone lacks ctypes.
if /usr/bin/python3 -B -c 'import ctypes' 2>/dev/null; then say python; fi
if [ -d /run/systemd/system ]; then say systemd; fi
if [ -e /.dockerenv ] || [ -e /run/.containerenv ] || systemd-detect-virt -qc 2>/dev/null; then
    say container
fi
if grep -qis amazon /sys/class/dmi/id/bios_version /sys/class/dmi/id/sys_vendor; then say ec2; fi
if od -An -j4 -tu1 /sys/firmware/efi/efivars/SecureBoot-* 2>/dev/null | grep -q 1; then
    say secure_boot
fi
for program in crontab dockerd nvidia-container-runtime-hook nv-fabricmanager; do
    if command -v "$program" >/dev/null; then say program "$program"; fi
done
if [ -r /etc/environment ]; then each pam </etc/environment; fi

for device in /sys/bus/pci/devices/*; do
    [ "$(cat "$device/vendor" 2>/dev/null)" = 0x10de ] || continue
    case $(cat "$device/class") in
    0x03*) say pci "$(cut -c3- "$device/device")" ;;
    0x0680*) say nvswitch ;;
    esac
done
if ldconfig -p | grep -q 'libcuda\.so\.1 ' &&
    versions=$(timeout 60 nvidia-smi --query-gpu=driver_version --format=csv,noheader 2>/dev/null); then
    say driver "$(echo "$versions" | head -n 1)"
fi
if [ -e /etc/modprobe.d/gpurig-nouveau.conf ]; then say our_driver; fi
if [ -e /etc/apt/sources.list.d/gpurig-nvidia-container.list ]; then say our_toolkit; fi
if command -v nvidia-uninstall >/dev/null; then say runfile; fi
if [ -d "/lib/modules/$(uname -r)/build" ]; then say headers; fi

# shellcheck disable=SC2016 # These are dpkg's fields.
installed=$(dpkg-query -Wf '${db:Status-Status} ${Package} ${Version} ${Provides}\n' 2>/dev/null |
    sed -n 's/^installed //p')
echo "$installed" | grep -E '^[^ ]*(nvidia|cuda)' | cut -d' ' -f1,2 | each package
for package in "$@"; do
    echo "$installed" | cut -d' ' -f1,3- | tr ', ' '\n' | grep -qxF "$package" || say missing "$package"
done
if [ -n "$(dpkg --audit 2>/dev/null; ls /var/lib/dpkg/updates 2>/dev/null)" ]; then
    say dpkg_interrupted
fi
record=/var/lib/gpurig/apt/wanted$(echo "$prefix" | tr / -)
if [ -r "$record" ]; then each recorded <"$record"; fi
record=/var/lib/gpurig/accounts/used$(echo "$prefix" | tr / -)
if [ -r "$record" ]; then
    each account <"$record"
    xargs getent passwd <"$record" | cut -d: -f1 | each present_account
fi

state_of() { echo "$(dirname "$1")/.$(basename "$1").provision"; }
nearest() { if [ -e "$1" ]; then echo "$1"; else nearest "$(dirname "$1")"; fi; }
disk() {
    staged=$(du -sk "$(state_of "$2")/next" 2>/dev/null | cut -f1)
    df -Pk "$(nearest "$3")" | awk -v before="$1" -v staged="${staged:-0}" \
        'NR == 2 { print "\ngpurig-fact disk", before, $4, staged, $6 }'
}

cuda=$prefix/cuda
[ "$prefix" != /opt/gpurig ] || cuda=/usr/local/cuda
for tree in "$prefix" "$([ "$cuda" = "$prefix/cuda" ] || echo "$cuda")"; do
    [ -e "$tree" ] || [ -L "$tree" ] || continue
    # Every file of gpurig's has the time 2020-01-01.
    ours=$(find "$tree" -type f -newermt @1577836799 ! -newermt @1577836800 -print -quit 2>/dev/null)
    if [ -L "$tree" ] || { [ -z "$ours" ] && [ -n "$(ls -A "$tree" 2>&1)" ]; }; then
        say foreign "$tree"
    elif mountpoint -q "$tree"; then
        say mounted "$tree"
    fi
done
above=$(dirname "$prefix")
while [ "$above" != / ]; do
    if [ -e "$above/share/gpurig/spec.lock" ]; then say within "$above"; fi
    above=$(dirname "$above")
done
state=$(state_of "$prefix")
if [ -w "$(nearest "$state")" ]; then say writable; fi
if [ -s "$state/python/source" ]; then say own_python; fi
if [ -r "$state/manifest.json" ]; then
    say manifest "$(sha256sum <"$state/manifest.json" | cut -c1-64)"
    grep -o 'sha256:[0-9a-f]*' "$state/manifest.json" | each layer
fi
disk prefix "$prefix" "$(dirname "$prefix")"
disk cuda "$cuda" "$(dirname "$cuda")"
disk system /nonexistent /usr
disk tmp /nonexistent /tmp
say finished
