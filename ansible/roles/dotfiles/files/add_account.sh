# Makes an account unless it exists, and records that this environment uses it. Prints "new" if so.
# Usage: sh -c THIS OWNER NAME add|check
set -eu
PATH=/usr/sbin:/usr/bin:/sbin:/bin
records=/var/lib/gpurig/accounts
id -- "$1" >/dev/null 2>&1 || echo new
[ "$2" = add ] || exit 0
umask 022
mkdir -p $records
grep -qsxF "$1" "$records/used$0" || echo "$1" >>"$records/used$0"
if ! id -- "$1" >/dev/null 2>&1; then
    useradd --create-home --shell /bin/bash -- "$1"
    touch "$records/added-$1"
fi
