# Installs the build's apt packages, moves the environment to the prefix where it will finally run,
# and starts builder.py with the environment's Python.
set -eu
umask 022
cd /gpurig-input

if [ -d debs ]; then
    apt-get install --yes --no-install-recommends -o APT::Sandbox::User=root \
        -o Dpkg::Use-Pty=false ./debs/*.deb >/dev/null
fi

# shellcheck source=/dev/null
. ./variables
if [ "$PREFIX" != /opt/gpurig ]; then
    mkdir -p "$(dirname "$PREFIX")"
    mv /opt/gpurig "$PREFIX"
    [ ! -d /usr/local/cuda ] || mv /usr/local/cuda "$CUDA_HOME"
fi
mkdir -p /build /gpurig-output
exec "$PREFIX/bin/python" builder.py "$@"
