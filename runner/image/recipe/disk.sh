#!/bin/sh
# Runs in the new system: copies it into the bootable raw disk $1. It mounts nothing, and so needs
# no privilege. The first partition has the boot loader and the kernel, the second all else.
set -eu
disk=$1
cd "$(dirname "$0")"
boot_mb=63
root_mb=16320
uuid=1ab70000-0000-4000-8000-000000000013

kernel=$(find /boot -name 'vmlinuz-*-cloud-amd64' | sort -V | tail -n 1)
mktirfs -o initrd.gz -m no -M no --include-modules=virtio_scsi,sd_mod,sr_mod,isofs \
	"${kernel#/boot/vmlinuz-}"
gzip -d initrd.gz
options=$(grep -v '^#' kernel-options.txt | xargs)
sed "s|@OPTIONS@|root=UUID=$uuid $options|" syslinux.cfg.in >syslinux.cfg

# Hard links make a copy that leaves out what is mounted, and this folder.
mkdir -m 755 root
for entry in /*; do
	case $entry in
	"$PWD") ;;
	/dev | /proc | /sys | /run) mkdir -m 755 "root$entry" ;;
	/tmp) mkdir -m 1777 root/tmp ;;
	*) cp -a --link "$entry" root ;;
	esac
done
rm -rf root/var/lib/apt/lists/* root/var/cache/apt/* root/etc/apt/sources.list \
	root/etc/apt/apt.conf.d/*mmdebstrap root/boot/vmlinuz-* root/boot/initrd.img-* \
	root/usr/sbin/policy-rc.d
if [ -e root/usr/sbin/start-stop-daemon.REAL ]; then
	mv root/usr/sbin/start-stop-daemon.REAL root/usr/sbin/start-stop-daemon
fi
mkdir -p root/var/lib/apt/lists/partial root/var/cache/apt/archives/partial

truncate -s "$((1 + boot_mb + root_mb))M" "$disk"
printf 'start=1MiB, size=%sMiB, type=e, bootable\ntype=83\n' "$boot_mb" |
	sfdisk --quiet --no-reread --no-tell-kernel "$disk"
dd if=/usr/lib/SYSLINUX/mbr.bin of="$disk" conv=notrunc status=none

mformat -i "$disk@@1M" -T "$((boot_mb * 2048))" -h 64 -s 32 -H 2048 -c 64 ::
mcopy -i "$disk@@1M" "$kernel" ::vmlinuz
mcopy -i "$disk@@1M" initrd syslinux.cfg ::
syslinux --install --offset "$((1 << 20))" "$disk"

mke2fs -q -F -t ext4 -O ^has_journal,^resize_inode -m 0 -U "$uuid" -d root \
	-E "offset=$(((1 + boot_mb) << 20)),nodiscard,assume_storage_prezeroed=1" "$disk" "${root_mb}M"
