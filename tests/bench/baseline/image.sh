#!/bin/sh
# Builds the baseline's untuned Debian 13 system into the folder $1.
set -eu

# shellcheck disable=SC2016 # mmdebstrap expands $1 in its hooks
mmdebstrap --quiet --variant=apt --format=null \
	--include=systemd-sysv,udev,dbus,qemu-guest-agent,python3,linux-image-cloud-amd64 \
	--customize-hook='cd "$1" && mkdir -m 755 tree tree/dev tree/proc tree/sys tree/run &&
		cp -a --link bin boot etc home lib lib64 mnt root sbin tmp usr var tree &&
		rm -rf tree/var/lib/apt/lists/* tree/var/cache/apt/* &&
		mke2fs -q -t ext4 -d tree disk.raw 4G && qemu-img convert -O qcow2 disk.raw disk.qcow2 &&
		cp boot/vmlinuz-* kernel && cp boot/initrd.img-* initrd' \
	--customize-hook="download /disk.qcow2 '$1/disk.qcow2'" \
	--customize-hook="download /kernel '$1/vmlinuz'" \
	--customize-hook="download /initrd '$1/initrd'" \
	trixie /dev/null
