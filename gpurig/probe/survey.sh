# Prints the state of a machine's NVIDIA driver, as `name=value` lines, and changes nothing.
# A name can repeat. $1 is the root of the file system, which is empty outside tests.
root=${1-}
PATH=$PATH:$root/usr/sbin:$root/sbin
export LC_ALL=C

report() { printf '%s=%s\n' "$1" "$2"; }
report_lines() { while IFS= read -r line; do report "$1" "$line"; done; }
have() { command -v "$1" >/dev/null; }
exists() { for path; do [ -e "$path" ] && return; done; return 1; }

for device in "$root"/sys/bus/pci/devices/*; do
    [ "$(cat "$device/vendor" 2>/dev/null)" = 0x10de ] || continue
    case $(cat "$device/class") in 0x03*)
        bound_module=$(readlink "$device/driver")
        report pci "$(cat "$device/device") ${bound_module##*/}" ;;
    esac
done
exists "$root/dev/dxg" && report wsl yes

kernel=$(uname -r)
report kernel "$kernel"
for key in ID VERSION_ID; do sed -n "s/^$key=//p" "$root/etc/os-release"; done |
    tr -d \" | sed '$!N; s/\n/-/' | report_lines distribution
sed -n 's/^ID_LIKE=//p' "$root/etc/os-release" | tr -d \"\' | tr ' ' '\n' | report_lines like
{ report_lines module <"$root/sys/module/nvidia/version"; } 2>/dev/null
grep -q 'Open Kernel Module' "$root/proc/driver/nvidia/version" && report open_module yes
exists "$root/lib/modules/$kernel/build" && report headers yes
find "$root/lib/modules/" -name 'nvidia.ko*' -o -name 'nvidia-current*.ko*' \
    -o -name 'nvidia-tesla*.ko*' -o -name 'nvidia-legacy*.ko*' | report_lines module_file
exists "$root"/usr/src/nvidia*/dkms.conf && report dkms_source yes
for variable in "$root"/sys/firmware/efi/efivars/SecureBoot-*; do
    [ "$(od -An -j4 -N1 -tu1 "$variable" | tr -d ' ')" = 1 ] && report secure_boot yes
done
for node in "$root"/dev/nvidia[0-9]*; do
    [ -e "$node" ] || continue
    if [ -r "$node" ] && [ -w "$node" ]; then report node usable; else report node forbidden; fi
done

# List the copies of libcuda in the order in which the loader would try them.
{
    echo "${LD_LIBRARY_PATH-}" | tr : '\n' | sed 's|$|/libcuda.so.1|'
    ldconfig -p | sed -n 's/.*libcuda\.so\.1 (.*x86-64.* => //p'
} | while IFS= read -r library; do
    [ -e "$library" ] && report libcuda "$(readlink -f "$library")"
done

if exists "$root/.dockerenv" "$root/run/.containerenv" "$root/.singularity.d"; then
    report container yes
elif [ -z "$root" ] && [ -n "${KUBERNETES_SERVICE_HOST-}" ]; then
    report container yes
fi
have dockerd && report docker yes
# nvidia-ctk proves only the toolkit's -base package, which lacks the hook that --gpus needs.
have nvidia-container-runtime-hook && report container_toolkit yes
[ -n "${CUDA_VISIBLE_DEVICES+set}" ] && report CUDA_VISIBLE_DEVICES "$CUDA_VISIBLE_DEVICES"
[ -n "${CUDA_HOME-}" ] && [ ! -d "$CUDA_HOME" ] && report missing_cuda_home "$CUDA_HOME"

nvcc=nvcc
[ -x "${CUDA_HOME-}/bin/nvcc" ] && nvcc=$CUDA_HOME/bin/nvcc
"$nvcc" --version | sed -n 's/.*release \([0-9.]*\),.*/\1/p' | report_lines nvcc
# nvcc prefers a gcc in its own folder.
PATH=$(dirname "$(command -v "$nvcc" || echo /nowhere/nvcc)"):$PATH gcc -dumpfullversion -dumpversion |
    report_lines gcc
{ command -v python || command -v python3; } | report_lines python
dmesg | grep -E 'NVRM|nvidia.*(Lockdown|key)' | tail -n 40 | report_lines kernel_log

# nvidia-smi runs last, because a broken driver can make it hang.
if have nvidia-smi; then
    report nvidia_smi_started yes
    nvidia-smi --query-gpu=name,driver_version,memory.used,memory.total \
        --format=csv,noheader,nounits 2>&1 | report_lines nvidia_smi
fi
report finished yes
