#!/bin/sh
# mmdebstrap's last hook. $1 is the new system, with a copy of this folder at /labrun-build.
# It leaves the image and its records in /labrun-build/out.
set -eu
build=/labrun-build

inside() {
	env -i PATH=/usr/sbin:/usr/bin LC_ALL=C.UTF-8 "$(command -v chroot)" "$root" sh "$@"
}

root=$1
umask 022
mkdir "$root$build/out"
inside "$build/tune.sh"
inside "$build/record.sh" "$build/out"
echo "I: writing the disk..." >&2
inside "$build/disk.sh" "$build/disk.raw"
qemu-img convert -f raw -O qcow2 "$root$build/disk.raw" "$root$build/out/image.qcow2"
