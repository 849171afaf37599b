#!/bin/sh
# The baseline has no third user, so "labrun-guest submission -- COMMAND" just runs the command.
shift 2
cd /lab/workspace && exec "$@"
