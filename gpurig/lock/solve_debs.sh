# Solves with the base's own apt and keyring, from index files that were downloaded beforehand.
# Usage: solve_debs.sh TOOLS PARTS BASE_PACKAGE... -- EXTRA_PACKAGE...
# Prints the index records of the base, then a record "Section-Break: extra", then those of
# the base and the extra packages together, then another break and those of the base with the TOOLS,
# or of the PARTS without their dependencies. Each of these two is one list, which can be empty.
# Exits 10 on a bad index and 11 if there is no solution.
set -eu
cd /gpurig-input

mkdir -p lists/partial none
: >status
cat >apt.conf <<'END'
Dir::Etc::SourceList "/gpurig-input/sources.list";
Dir::Etc::SourceParts "/gpurig-input/none";
Dir::Etc::Preferences "/gpurig-input/preferences";
Dir::State::Lists "/gpurig-input/lists";
Dir::State::Status "/gpurig-input/status";
Dir::Cache::PkgCache "/gpurig-input/pkgcache.bin";
Dir::Cache::SrcPkgCache "";
Acquire::Languages "none";
Acquire::GzipIndexes "false";
APT::Sandbox::User "root";
APT::Cmd::Pattern-Only "true";
APT::Install-Recommends "false";
END

apt-get -c apt.conf -qq --error-on=any update >&2 || exit 10

solve() {
    # --simulate would take seconds more, to rehearse each package's installation.
    if ! apt-get -c apt.conf --print-uris --yes install -- '?essential' "$@" >plan 2>&1; then
        grep -v '^Reading\|^Building' plan >&2
        exit 11
    fi
    # A line has 'ADDRESS' NAME_VERSION_ARCHITECTURE.deb, with an epoch's colon as %3a.
    sed -n "s/%3a/:/g; s/^'[^ ]*' \([^_]*\)_\([^_]*\)_.*/\1=\2/p" plan >chosen
    xargs apt-cache -c apt.conf show <chosen
}

tools=$1 parts=$2
shift 2
base=
while [ "$1" != -- ]; do
    base="$base $1"
    shift
done
shift

# shellcheck disable=SC2086 # These are lists of package names, none of them the user's.
{
    solve $base
    printf 'Section-Break: extra\n\n'
    # All of the base is asked for again, so that no extra package can stand in for a part of it.
    base=$(cut -d= -f1 chosen)
    solve $base "$@"
    printf 'Section-Break: toolkit\n\n'
    if [ -n "$tools" ]; then solve $base $tools; fi
    for part in $parts; do apt-cache -c apt.conf show --no-all-versions "$part" || exit 11; done
}
