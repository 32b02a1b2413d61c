#!/bin/sh
# Powers the machine off once $1/limit seconds have passed since it was started. 0 is no limit.
# A reboot keeps $1/started, and a power-off removes it.
set -eu
read -r limit <"$1/limit"
now=$(date +%s)
booted=$((now - $(cut -d. -f1 /proc/uptime)))
started=$(cat "$1/started" 2>/dev/null) || started=
# A forced stop removes nothing, but shows as a boot long after the time was up.
if [ -z "$started" ] || { [ "$limit" -gt 0 ] && [ "$booted" -gt $((started + limit + 900)) ]; }; then
  started=$booted
  echo "$started" >"$1/started" || true # A full disk must not keep it running.
fi
[ "$limit" -gt 0 ] || exit 0
left=$((started + limit - now))
if [ "$left" -le 0 ]; then
  systemctl poweroff --ignore-inhibitors
elif [ "$left" -le 600 ] && [ "$left" -gt 540 ]; then
  echo "This instance powers off in 10 minutes. 'gpurig aws-up --hours N' gives it longer." | wall
fi
