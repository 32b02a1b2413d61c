#!/bin/sh
# Gives Debian 11's DKMS a key, in the place where later releases make their own.
set -eu
key=/var/lib/dkms/mok
[ -s $key.pub ] || (umask 077 && openssl req -new -x509 -newkey rsa:2048 -nodes -days 36500 \
    -subj '/CN=DKMS module signing key' -keyout $key.key -outform DER -out $key.pub)
grep -q '^sign_tool=' /etc/dkms/framework.conf ||
    echo 'sign_tool=/etc/dkms/gpurig-sign' >>/etc/dkms/framework.conf
install -m 755 /dev/stdin /etc/dkms/gpurig-sign <<END
#!/bin/sh
exec "/lib/modules/\$1/build/scripts/sign-file" sha256 $key.key $key.pub "\$2"
END
