#!/bin/sh
# usage: resolve.sh FOLDER STATUS
# Prints apt's plan for the packages in FOLDER/wanted, from the indexes in FOLDER/lists, on a system
# whose dpkg status is STATUS. The last line is "resolved" or "refused". It changes nothing.
set -u

APT_CONFIG=$(dirname "$0")/apt.conf
LC_ALL=C
export APT_CONFIG LC_ALL

if xargs apt-get --simulate \
	-o Dir::Etc::SourceList="$1/sources.list" \
	-o Dir::State::Lists="$1/lists" \
	-o Dir::State::status="$2" \
	-o Dir::State::extended_states=/dev/null \
	-o Debug::NoLocking=true \
	install -- <"$1/wanted" 2>&1; then
	printf '\nresolved\n'
else
	printf '\nrefused\n'
fi
