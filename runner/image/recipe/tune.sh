#!/bin/sh
# Runs in the new system: cuts its boot down to systemd and the guest agent.
set -eu
cd "$(dirname "$0")"
units=/etc/systemd/system

install -D -m 644 system.conf /etc/systemd/system.conf.d/labrun.conf
install -m 644 qemu-guest-agent.service "$units"
install -m 755 start-guest-agent.sh /usr/local/sbin

rm -rf "$units"/*.wants /usr/lib/systemd/system/*.target.wants
mkdir "$units/basic.target.wants"
ln -s ../qemu-guest-agent.service "$units/basic.target.wants"
ln -sf /usr/lib/systemd/system/basic.target "$units/default.target"
for unit in tmp.mount run-lock.mount systemd-journald.service systemd-journald.socket \
	systemd-journald-dev-log.socket systemd-tmpfiles-setup.service systemd-remount-fs.service; do
	ln -sf /dev/null "$units/$unit"
done
mkdir -p /etc/systemd/system-generators
for generator in /usr/lib/systemd/system-generators/*; do
	ln -sf /dev/null "/etc/systemd/system-generators/${generator##*/}"
done

# Nothing of the machine that built it stays, and no boot counts as the first.
rm -f /etc/resolv.conf /etc/hostname /etc/machine-id
: >/etc/resolv.conf
echo labrun >/etc/hostname
printf '127.0.0.1 localhost labrun\n::1 localhost\n' >/etc/hosts
systemd-machine-id-setup
