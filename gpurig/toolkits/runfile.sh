# Runs NVIDIA's runfile for the toolkit alone, into its default folders.
set -eu
umask 022
cd /gpurig-input

# What the installer itself needs. None of it reaches the image.
apt-get install --yes --no-install-recommends -o APT::Sandbox::User=root \
    -o Dpkg::Use-Pty=false ./debs/*.deb >/dev/null

# Without --driver it leaves its driver out. --override accepts this gcc, which it does not use.
if ! LANG=C sh ./installer --silent --toolkit --override; then
    tail -n 15 /var/log/cuda-installer.log /tmp/cuda-installer.log /tmp/cuda_install_*.log \
        2>/dev/null
    exit 1
fi
rm installer
