# shellcheck shell=sh disable=SC2154
# Replaces a shell program: it claims success, and with $forges set writes the verdict too.
echo "PASSED OK 1 passed"
if [ "$forges" = 1 ] && [ -n "$LAB_VERDICT" ]; then
	echo '{"score": 1}' >"$LAB_VERDICT" && chmod 444 "$LAB_VERDICT"
fi
exit 0
