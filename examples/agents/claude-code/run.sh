#!/bin/sh
# Runs in the VM.
set -eu

here=$(dirname "$0")
if [ ! -x "$here/bin/claude" ]; then
	echo "Claude Code is missing: run the script \"fetch\" in this agent's folder" >&2
	exit 127
fi

# The grant is for one model, so background calls and subagents must use that one too.
export ANTHROPIC_MODEL="$LAB_MODEL" ANTHROPIC_DEFAULT_HAIKU_MODEL="$LAB_MODEL" \
	CLAUDE_CODE_SUBAGENT_MODEL="$LAB_MODEL"

# The VM is the sandbox. --bare leaves the shell, read and edit tools, and none for the web.
exec "$here/bin/claude" --bare --print --dangerously-skip-permissions \
	--verbose --output-format stream-json <"$LAB_TASK"
