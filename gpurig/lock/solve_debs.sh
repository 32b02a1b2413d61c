# Resolves Debian packages with the base's apt and keyring, from index files downloaded beforehand.
#
# Usage: solve_debs.sh TOOLS PARTS BASE_PACKAGE... -- EXTRA_PACKAGE...
#
# TOOLS are the packages that NVIDIA's installer needs in order to run, and PARTS are the packages of
# Debian's CUDA toolkit. Each is one argument, a list separated by spaces, which can be empty.
# The input file `expected` has the sorted names that the base will probably come to.
#
# Prints three sections of index records, separated by "Section-Break" records:
#   1. the base;
#   2. the base and the extra packages;
#   3. the base and the TOOLS, or the PARTS without their dependencies.
#
# Exits with 10 if apt refuses the index, and with 11 if there is no solution.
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

# Prints the records of a solution, and leaves its NAME=VERSION lines in the file named first.
solve() {
    chosen=$1
    shift
    # --print-uris is seconds faster than --simulate, which rehearses each installation.
    if ! apt-get -c apt.conf --print-uris --yes install -- '?essential' "$@" >"$chosen.plan" 2>&1
    then
        grep -v '^Reading\|^Building' "$chosen.plan" >&2
        exit 11
    fi
    # Each line has 'URL' NAME_VERSION_ARCHITECTURE.deb, with an epoch's colon written as %3a.
    sed -n "s/%3a/:/g; s/^'[^ ]*' \([^_]*\)_\([^_]*\)_.*/\1=\2/p" "$chosen.plan" >"$chosen"
    xargs apt-cache -c apt.conf show <"$chosen"
}

tools=$1 parts=$2
shift 2
base=
while [ "$1" != -- ]; do
    base="$base $1"
    shift
done
shift

# shellcheck disable=SC2046,SC2086 # These are lists of package names, none of them the user's.
{
    # Each solution takes half a second, so the second is started on a guess at the first.
    solve guess $(cat expected) "$@" >guess.records 2>/dev/null &
    trap wait EXIT
    solve base $base
    printf 'Section-Break: extra\n\n'
    # The whole base is requested again, so that no extra package can replace a part of it.
    base=$(cut -d= -f1 base | LC_ALL=C sort)
    if wait $! && [ "$base" = "$(cat expected)" ]; then
        cat guess.records
    else
        solve extra $base "$@"
    fi
    printf 'Section-Break: toolkit\n\n'
    if [ -n "$tools" ]; then solve tools $base $tools; fi
    for part in $parts; do apt-cache -c apt.conf show --no-all-versions "$part" || exit 11; done
}
