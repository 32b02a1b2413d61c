# Runs NVIDIA's runfile, to install only the toolkit, into its default folders.
set -eu
umask 022
cd /gpurig-input

# These packages are for the installer itself. None of them reaches the image.
apt-get install --yes --no-install-recommends -o APT::Sandbox::User=root \
    -o Dpkg::Use-Pty=false ./debs/*.deb >/dev/null

# Without --driver, the installer leaves the driver out. --override makes it accept Debian's gcc,
# which it checks but does not use.
if ! LANG=C sh ./installer --silent --toolkit --override; then
    tail -n 15 /var/log/cuda-installer.log /tmp/cuda-installer.log /tmp/cuda_install_*.log \
        2>/dev/null
    exit 1
fi
rm installer
