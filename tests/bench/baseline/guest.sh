#!/bin/sh
# In the baseline's VM: the oracle, then the grader, each in a unit of its own.
set -eu

unit() {
	systemd-run --quiet --wait --pipe -p ProtectSystem=strict -p PrivateTmp=yes "$@"
}

mkdir -p /lab/evaluation /lab/verdict
cp -r /mnt/workspace /lab
unit -p ReadWritePaths=/lab/workspace cp -r /mnt/solution/. /lab/workspace

mount -r /dev/disk/by-id/*_evaluation /lab/evaluation
unit -p ReadWritePaths=/lab/verdict -p WorkingDirectory=/lab/evaluation \
	-E PATH=/mnt/bin:/usr/bin -E PYTHONPATH=/mnt/python -E LAB_VERDICT=/lab/verdict/verdict.json \
	python3 -S grade.py >&2
cat /lab/verdict/verdict.json
