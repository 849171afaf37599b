#!/bin/sh
# Installs the verified packages beside this script, in a guest. apt puts them in order.
set -eu

here=$(cd "$(dirname "$0")" && pwd)
work=$(mktemp -d /run/labrun-apt.XXXXXX)
policy=/usr/sbin/policy-rc.d

restore() {
	rm -f "$policy"
	if [ -e "$work/policy" ] || [ -L "$work/policy" ]; then
		mv "$work/policy" "$policy"
	fi
	rm -rf "$work"
}

# No package may start a service, or restart the guest agent.
if [ -e "$policy" ] || [ -L "$policy" ]; then
	mv "$policy" "$work/policy"
fi
trap restore EXIT
printf '#!/bin/sh\nexit 101\n' >"$policy"
chmod 755 "$policy"

export APT_CONFIG="$here/apt.conf" DEBIAN_FRONTEND=noninteractive LC_ALL=C.UTF-8
export PATH=/usr/sbin:/usr/bin:/sbin:/bin
umask 022

# The index goes where "apt-get update" would put it, which saves running that.
mkdir -p "$work/lists/partial" "$work/archives/partial"
ln -s "$here/debs" "$work/debs"
echo "deb [trusted=yes] file:$work/debs ./" >"$work/sources.list"
cp "$here/debs/Packages" "$work/lists/$(echo "$work" | tr / _)_debs_._Packages"

if ! xargs apt-get \
	-o Dir::Etc::SourceList="$work/sources.list" \
	-o Dir::State::Lists="$work/lists" \
	-o Dir::Cache::Archives="$work/archives" \
	-o Dir::Log="$work" \
	install -- <"$here/wanted" 2>&1; then
	echo "The locked packages were not installed. If a packages.lock was made for another" \
		"base image, delete it."
	exit 1
fi
