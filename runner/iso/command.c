/* labrun iso */
#include <string.h>

#include "common/cancel.h"
#include "common/encode.h"
#include "common/text.h"
#include "runner/cli/command.h"
#include "runner/iso/write.h"

static int
check_label(const char *label, struct error *err)
{
	size_t len = strspn(label, "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_");

	if (len == 0 || len > ISO_LABEL_MAX || label[len])
		return error_input(err, "--label takes 1 to %d of A-Z, 0-9 and _", ISO_LABEL_MAX);
	return 0;
}

static int
check_out(const char *folder, const char *out, struct error *err)
{
	cleanup_free char *parent = path_parent(out);
	cleanup_free char *real_parent = realpath(parent, NULL);

	if (!real_parent)
		return error_input_errno(err, "--out %s", out);
	if (!*out || (fs_exists(out) && !fs_is_file(out)))
		return error_input(err, "--out \"%s\" is not a regular file", out);

	cleanup_free char *real_folder = realpath(folder, NULL);
	if (!real_folder)
		return error_input_errno(err, "%s", folder);

	cleanup_free char *prefix = path_join(real_folder, "");
	cleanup_free char *place = path_join(real_parent, "");
	if (text_starts(place, prefix))
		return error_input(err,
				   "--out %s is inside %s, so the next disc would hold this one",
				   out, folder);
	return 0;
}

static int
copy_out(const struct disc *disc, const char *out, struct error *err)
{
	cleanup_free char *parent = path_parent(out);
	char nonce[13];

	hex_random(nonce, sizeof(nonce));
	cleanup_free char *draft = xasprintf("%s/.labrun-%s.tmp", parent, nonce);
	int result = fs_copy(disc->path, draft, 0644, err);
	if (result == 0)
		result = cancel_check(err);
	if (result == 0 && rename(draft, out) < 0)
		result = error_errno(err, "%s", out);
	unlink(draft);
	return result;
}

static int
run(const struct args *args, json_object *config, struct error *err)
{
	CLEANUP(disc_content_free) struct disc_content content = { 0 };
	CLEANUP(disc_release) struct disc disc = { 0 };
	const char *label = args_has(args, "label") ? args_value(args, "label") : "LABRUN";
	const char *folder = args->operands.items[0];
	const char *out = args_value(args, "out");

	if (check_label(label, err) < 0 || (out && check_out(folder, out, err) < 0))
		return -1;
	cancel_on_signals();
	disc_content_add(&content, folder, "");
	if (disc_burn(&content, label, &disc, err) < 0 || (out && copy_out(&disc, out, err) < 0))
		return -1;

	cleanup_free char *shown = text_printable_line(out ? out : disc.path);
	printf("%s  %s\n", disc.sha256, shown);
	return disc_cache_trim(config, err);
}

const struct command command_iso = {
	.name = "iso",
	.group = COMMANDS_AUTHORING,
	.summary = "burn a folder as a reproducible ISO 9660 disc",
	.description =
		"Burns a folder as a trial's discs are burned, and prints the disc's SHA-256 and\n"
		"path. The same names, bytes and executable bits always give the same disc.\n"
		"Links are burned as links.",
	.operands = "DIR",
	.min_operands = 1,
	.max_operands = 1,
	.options =
		(const struct option_row[]){
			{ "out", "FILE", "copy the disc from the cache to this file", false },
			{ "label", "NAME", "the volume's name (default: LABRUN)", false },
			{ 0 },
		},
	.run = run,
};
