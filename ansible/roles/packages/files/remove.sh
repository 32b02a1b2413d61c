# Drops an environment's apt packages, and Ansible's Python if gpurig has nothing else on the host.
# Usage: sh -c THIS DROP_COMMAND OWNER
set -eu
eval "$0 \"\$1\""
if [ "$(find /var/lib/gpurig/apt -name 'wanted*' -printf %f 2>/dev/null)" = wanted+ansible ]; then
    eval "$0 +ansible"
fi
