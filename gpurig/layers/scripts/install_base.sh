# Turns the extracted base packages into an installed Debian system.
set -eu
umask 022
cd /gpurig-input

# dpkg needs a status file, and the packages' scripts need awk before mawk is configured.
: >/var/lib/dpkg/status
ln -s mawk /usr/bin/awk

# base-passwd goes first, because the other packages' files belong to its users and groups.
dpkg --force-depends --install debs/base-passwd.deb
dpkg --force-depends --install debs/base-files.deb
dpkg --force-depends --unpack debs/*.deb
dpkg --configure --pending

# The sources come from apt's example file, which names Debian's archives, so that the image does
# not depend on the build machine's mirror.
dpkg-deb --fsys-tarfile debs/apt.deb | tar -xO ./usr/share/doc/apt/examples/sources.list |
    grep '^deb ' >/etc/apt/sources.list

cat >>/etc/bash.bashrc <<'END'

# Added by gpurig, for users with no home of their own, as under `docker run --user`.
[ -e ~/.bashrc ] || [ ! -r /etc/skel/.bashrc ] || . /etc/skel/.bashrc
END
