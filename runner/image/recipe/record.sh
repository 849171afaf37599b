#!/bin/sh
# Runs in the new system: writes what is installed, and from where, into the folder $1.
set -eu

cp /var/lib/dpkg/status "$1/status"
awk '$1 == "deb" { for (i = 2; i <= NF; i++) if ($i ~ /:\/\//) { print $i; exit } }' \
	/etc/apt/sources.list >"$1/mirror"

# apt has checked each download against these hashes, and them against the archive's signature.
dpkg-query --show --showformat '${Package}=${Version}\n' | xargs apt-cache show | awk '
	/^Package: / { name = $2 }
	/^Version: / { version = $2 }
	/^Filename: / { file = $2 }
	/^SHA256: / { sha256 = $2 }
	/^$/ { if (sha256 && !seen[name]++) print name, version, sha256, file; sha256 = "" }
' >"$1/packages"
[ "$(wc -l <"$1/packages")" -eq "$(dpkg-query --show | wc -l)" ]
