# Runs the input script `inner`, and leaves in /gpurig-output what it did to the file system:
# `touched` lists the earlier paths that were changed or removed, and changed.tar holds those that
# are changed or new. Copying the whole file system out would take longer than most installations.
set -eu

# Any change to a file moves its ctime, which no program can set back.
listing() {
    find / -mindepth 1 \( -path /proc -o -path /sys -o -path /dev -o -path '/gpurig-*' \) -prune \
        -o -printf '%i,%C@,%s %P\0' >"$1.unsorted"
    sort -z -o "$1" "$1.unsorted"
}
only_in() { comm -z -23 "$1" "$2" | cut -z -d' ' -f2-; }

mkdir /gpurig-output
cd /gpurig-input
listing before
sh inner
listing after
only_in before after >/gpurig-output/touched
only_in after before | tar --create --file /gpurig-output/changed.tar --directory / --numeric-owner \
    --xattrs --xattrs-include=security.capability --no-recursion --null --files-from -
