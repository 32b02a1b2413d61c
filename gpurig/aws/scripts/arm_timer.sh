#!/bin/sh
# Installs a timer that powers the machine off when its time is up. Can be run again.
# $1 is when EC2 started the instance, in seconds since 1970. Without it, the boot counts.
set -eu
state=/var/lib/gpurig-stop
units=/etc/systemd/system
check=/usr/local/sbin/gpurig-stop-when-due
mkdir -p "$state" "$units"

# The timer may be reading the old file.
replace() {
  cat >"$1.new"
  chmod "$2" "$1.new"
  mv "$1.new" "$1"
}

[ $# -eq 0 ] || echo "$1" | replace "$state/started" 644
echo @SECONDS@ | replace "$state/limit" 644

replace "$check" 755 <<'END_OF_CHECK'
@CHECK@
END_OF_CHECK

replace "$units/gpurig-stop.service" 644 <<END
[Unit]
Description=Power off if the instance's time is up

[Service]
Type=oneshot
ExecStart=$check $state
END

replace "$units/gpurig-stop.timer" 644 <<END
[Unit]
Description=Check each minute whether the instance's time is up

[Timer]
OnActiveSec=1
OnUnitActiveSec=60
AccuracySec=1

[Install]
WantedBy=timers.target
END

replace "$units/gpurig-stop-reset.service" 644 <<END
[Unit]
Description=Give the instance its full time at the next start
DefaultDependencies=no
After=gpurig-stop.timer gpurig-stop.service
Before=shutdown.target umount.target

[Service]
Type=oneshot
ExecStart=/bin/rm -f $state/started

[Install]
WantedBy=poweroff.target halt.target
END

systemctl daemon-reload
systemctl enable gpurig-stop.timer gpurig-stop-reset.service
systemctl start gpurig-stop.timer
systemctl is-active --quiet gpurig-stop.timer
