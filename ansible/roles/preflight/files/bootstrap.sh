# Finishes an interrupted dpkg run, and installs the Python that Ansible's modules need.
export DEBIAN_FRONTEND=noninteractive PATH=/usr/sbin:/usr/bin:/sbin:/bin
install() {
    dpkg --configure --pending
    apt-get -qq update &&
        apt-get -qq -o Dpkg::Use-Pty=false --fix-broken --no-install-recommends install python3 python3-apt
}
# On a first boot, cloud-init or unattended-upgrades holds apt's locks for a while.
for _ in $(seq 60); do
    if said=$(install 2>&1 </dev/null); then exit 0; fi
    case $said in *"Could not get lock"* | *"Unable to lock"*) sleep 5 ;; *) break ;; esac
done
echo "$said" | tail -n 15
exit 1
