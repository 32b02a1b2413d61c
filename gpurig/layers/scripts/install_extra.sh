# Installs the spec's apt packages, and lists the CUDA libraries in the loader's cache.
set -eu
umask 022
cd /gpurig-input

if [ -d debs ]; then
    # apt orders them, so that each finds what it pre-depends on already configured.
    apt-get install --yes --no-install-recommends -o APT::Sandbox::User=root \
        -o Dpkg::Use-Pty=false ./debs/*.deb
fi

# On a base of the user's, the toolkit is found through LD_LIBRARY_PATH alone.
[ -f cuda.tar ] || exit 0

# The real libraries lie in another layer. These placeholders have their names and sonames.
cp loader.conf /etc/ld.so.conf.d/gpurig.conf
tar -xf cuda.tar -C /
ldconfig -X
rm -r /usr/local/cuda
