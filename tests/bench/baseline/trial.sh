#!/bin/sh
# One trial by stock tools. $1 is libvirt's URI, $2 the image's folder, and $3 "kvm" or "qemu". The
# working folder has domain.xml.in, payload/ and evaluation/. It prints the verdict, and leaves the
# VM "baseline" running.
set -eu
uri=$1

agent() {
	virsh -q -c "$uri" qemu-agent-command baseline "$1" 2>/dev/null
}

genisoimage -quiet -R -o payload.iso payload
genisoimage -quiet -R -o evaluation.iso evaluation
cp --reflink=never "$2/disk.qcow2" disk.qcow2
sed "s|@IMAGE@|$2|; s|@HERE@|$PWD|; s|@TYPE@|$3|" domain.xml.in >domain.xml
virsh -q -c "$uri" create domain.xml >&2

until agent '{"execute": "guest-ping"}' >/dev/null; do
	sleep 1
done

script='until [ -b /dev/disk/by-id/*_payload -a -b /dev/disk/by-id/*_evaluation ]'
script="$script; do sleep 0.5; done"
script="$script; mount -r /dev/disk/by-id/*_payload /mnt && sh /mnt/guest.sh"
pid=$(agent "{\"execute\": \"guest-exec\", \"arguments\": {\"path\": \"/bin/sh\",
	\"arg\": [\"-c\", \"$script\"], \"capture-output\": true}}" | tr -dc 0-9)
while :; do
	status=$(agent "{\"execute\": \"guest-exec-status\", \"arguments\": {\"pid\": $pid}}")
	case $status in *'"exited":true'*) break ;; esac
	sleep 0.2
done
echo "$status" | sed -n 's/.*"err-data":"\([^"]*\)".*/\1/p' | base64 -d >&2
echo "$status" | sed -n 's/.*"out-data":"\([^"]*\)".*/\1/p' | base64 -d
