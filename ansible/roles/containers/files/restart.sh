# Prints "restarted", or "busy" if Docker is running containers.
set -eu
if [ -d /run/systemd/system ] && ! docker info 2>/dev/null | grep -q 'Runtimes:.*nvidia'; then
    if [ -n "$(docker ps --quiet 2>/dev/null)" ]; then
        echo busy
        exit
    fi
    systemctl restart docker
    echo restarted
fi
rm /run/gpurig-restart-docker
