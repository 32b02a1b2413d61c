# Removes the accounts that gpurig made and no other environment uses, unless they hold files.
# Prints "kept NAME" for each that stays for that reason.
# Usage: sh -c THIS OWNER NAME...
set -eu
PATH=/usr/sbin:/usr/bin:/sbin:/bin
cd /var/lib/gpurig/accounts
for name in "$@"; do
    [ -e "added-$name" ] || continue
    [ -z "$(find . -name 'used*' ! -name "used$0" -exec grep -xF "$name" {} +)" ] || continue
    home=$(getent passwd "$name" | cut -d: -f6)
    # userdel refuses an account that has processes.
    if [ -n "$home" ] && ! { diff -rq /etc/skel "$home" >/dev/null &&
        [ ! -e "/var/spool/cron/crontabs/$name" ] && userdel --remove -- "$name"; }; then
        echo "kept $name"
    fi
    rm "added-$name"
done
rm "used$0"
rmdir /var/lib/gpurig/accounts /var/lib/gpurig 2>/dev/null || true
