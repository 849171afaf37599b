#!/bin/sh
# Finds the guest agent's port by its name, as udev would. systemd tries again if it is not there.
for port in /sys/class/virtio-ports/*; do
	if read -r name <"$port/name" && [ "$name" = org.qemu.guest_agent.0 ]; then
		exec /usr/sbin/qemu-ga --path "/dev/${port##*/}" --statedir /run
	fi
done
exit 1
