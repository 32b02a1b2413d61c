# Finishes an interrupted dpkg run, and installs the Python that Ansible's modules need.
# Usage: sh -c THIS sh PACKAGE...
# The packages are installed in the same run of apt if they can be, and then it says so.
export DEBIAN_FRONTEND=noninteractive PATH=/usr/sbin:/usr/bin:/sbin:/bin
with_python() {
    apt-get -qq -o Dpkg::Use-Pty=false -o APT::Cmd::Pattern-Only=true --fix-broken \
        --no-install-recommends "$@" python3 python3-apt
}
install() {
    dpkg --configure --pending
    apt-get -qq update || return
    if with_python --no-remove install -- "$@"; then echo gpurig-installed-all; else with_python install; fi
}
# On a first boot, cloud-init or unattended-upgrades holds apt's locks for a while.
for _ in $(seq 60); do
    if said=$(install "$@" 2>&1 </dev/null); then
        echo "$said" | tail -n 1
        exit 0
    fi
    case $said in *"Could not get lock"* | *"Unable to lock"*) sleep 5 ;; *) break ;; esac
done
echo "$said" | tail -n 15
exit 1
