# Installs the spec's apt packages, and lists the CUDA libraries in the loader's cache.
set -eu
umask 022
cd /gpurig-input

if [ -d debs ]; then
    # apt orders the packages, so that each one's pre-dependencies are configured before it.
    apt-get install --yes --no-install-recommends -o APT::Sandbox::User=root \
        -o Dpkg::Use-Pty=false ./debs/*.deb
fi

# On the user's base image there is no cuda.tar, and only LD_LIBRARY_PATH leads to the toolkit.
[ -f cuda.tar ] || exit 0

# The real libraries are in another layer. cuda.tar holds placeholders with their names and sonames,
# which are removed once ldconfig has seen them.
cp loader.conf /etc/ld.so.conf.d/gpurig.conf
tar -xf cuda.tar -C /
ldconfig -X
rm -r /usr/local/cuda
