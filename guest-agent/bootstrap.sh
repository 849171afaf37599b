#!/bin/sh
# The guest agent runs this in a fresh VM: it finds the tools disc, and starts labrun-guest from it.
# A lost answer makes the runner send it again, so a second run must do no harm.
set -eu
PATH=/usr/sbin:/usr/bin
tools=/lab/private/tools

mount_tools() {
	for drive in /dev/sr[0-9]; do
		[ -b "$drive" ] && mount -t iso9660 -o ro "$drive" "$tools" 2>/dev/null && return
	done
	return 1
}

umask 022
mkdir -p "$tools"
tries=0
until [ -e "$tools/labrun-guest" ] || mount_tools; do
	tries=$((tries + 1))
	if [ "$tries" -gt 60 ]; then
		echo "no CD drive holds the tools disc" >&2
		exit 1
	fi
	if [ "$tries" = 1 ]; then
		modprobe -a -q sr_mod isofs || true
	else
		sleep 0.5
	fi
done
exec "$tools/labrun-guest" serve
