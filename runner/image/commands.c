/* labrun image build, list and rm. */
#include "common/cancel.h"
#include "common/fs.h"
#include "common/log.h"
#include "common/text.h"
#include "runner/cli/command.h"
#include "runner/image/build.h"
#include "runner/image/manifest.h"

static int
run_build(const struct args *args, json_object *config, struct error *err)
{
	CLEANUP(image_free) struct image image = { 0 };

	cancel_on_signals();
	if (image_obtain(config, args_has(args, "force"), &image, err) < 0)
		return -1;

	cleanup_free char *folder = path_parent(image.path);
	puts(folder);
	return 0;
}

const struct command command_image_build = {
	.name = "image build",
	.group = COMMANDS_SETUP,
	.summary = "build the Debian 13 base image",
	.description =
		"Builds the base image that the config asks for, unless the cache has it, and\n"
		"prints its folder. \"labrun run\" does the same when the image is missing.",
	.options =
		(const struct option_row[]){
			{ .name = "force", .help = "build it again, from today's packages" },
			{ 0 },
		},
	.run = run_build,
};

/* The manifest with "id", "folder" and "current"; for a damaged one, those and "error". */
static json_object *
describe(const char *id, const char *folder, bool current)
{
	struct error err;
	json_object *entry = manifest_read(folder, &err);

	if (!entry) {
		entry = json_object_new_object();
		json_set_str(entry, "error", err.message);
	}
	if (id)
		json_set_str(entry, "id", id);
	json_set_str(entry, "folder", folder);
	json_set_bool(entry, "current", current);
	return entry;
}

static int
gather(const struct recipe *recipe, json_object *entries, struct error *err)
{
	cleanup_strlist struct strlist ids = { 0 };

	if (image_cache_list(&ids, err) < 0)
		return -1;
	for (size_t i = 0; i < ids.count; i++) {
		const char *id = ids.items[i];
		cleanup_free char *folder = image_cache_folder(id, err);

		if (!folder)
			return -1;
		json_append(entries, describe(id, folder, text_equal(id, recipe->id)));
	}
	if (recipe->ready_made) {
		cleanup_free char *path = settings_path(recipe->ready_made);
		cleanup_free char *folder = fs_is_file(path) ? path_parent(path) : xstrdup(path);

		json_append(entries, describe(NULL, folder, true));
	}
	return 0;
}

static void
print_entry(json_object *entry)
{
	cleanup_strlist struct strlist extra = { 0 };
	cleanup_buf struct buf line = { 0 };

	json_to_strlist(json_get(entry, "extra_packages"), &extra);
	cleanup_free char *listed = strlist_join(&extra, " ");
	buf_printf(&line, "%c %-12s  ", json_flag(entry, "current", false) ? '*' : ' ',
		   json_str_or(entry, "id", "-"));
	if (json_str(entry, "error"))
		buf_printf(&line, "damaged: %s", json_str(entry, "error"));
	else
		buf_printf(&line, "%-10.10s  %5.0f MB  %8zu  %s", json_str_or(entry, "built", "-"),
			   json_number(json_get(entry, "disk"), "bytes", 0) / 1e6,
			   json_count(json_get(entry, "packages")), extra.count ? listed : "-");

	cleanup_free char *printable = text_printable_line(buf_str(&line));
	puts(printable);
}

static int
run_list(const struct args *args, json_object *config, struct error *err)
{
	cleanup_json json_object *entries = json_object_new_array();
	cleanup_recipe struct recipe recipe = { 0 };

	if (recipe_read(config, &recipe, err) < 0 || gather(&recipe, entries, err) < 0)
		return -1;
	if (args_has(args, "json")) {
		puts(json_pretty(entries));
	} else if (json_count(entries) == 0) {
		log_info("there is no image yet; \"labrun image build\" makes one");
	} else {
		printf("  %-12s  %-10s  %8s  %8s  %s\n", "ID", "BUILT", "SIZE", "PACKAGES",
		       "EXTRA");
		json_each (entry, entries)
			print_entry(entry);
	}
	return 0;
}

const struct command command_image_list = {
	.name = "image list",
	.group = COMMANDS_SETUP,
	.summary = "list the base images on this controller",
	.description =
		"Lists the base images in the cache. A star marks the one that the config asks\n"
		"for.",
	.options =
		(const struct option_row[]){
			{ .name = "json",
			  .help = "print each manifest, with every package's hash" },
			{ 0 },
		},
	.run = run_list,
};

static int
choose(const struct args *args, json_object *config, struct strlist *chosen, struct error *err)
{
	cleanup_strlist struct strlist ids = { 0 };
	cleanup_recipe struct recipe recipe = { 0 };
	const bool all = args_has(args, "all");
	const bool unused = args_has(args, "unused");

	if (all + unused + (args->operands.count > 0) != 1)
		return error_input(err, "image rm needs one of: ids, --unused, --all");
	if (image_cache_list(&ids, err) < 0 || (unused && recipe_read(config, &recipe, err) < 0))
		return -1;
	for (size_t i = 0; i < args->operands.count; i++)
		if (!strlist_has(&ids, args->operands.items[i]))
			return error_input(
				err,
				"no image in the cache has the id \"%s\"; \"labrun image "
				"list\" shows them",
				args->operands.items[i]);
	for (size_t i = 0; i < ids.count; i++)
		if (all || strlist_has(&args->operands, ids.items[i]) ||
		    (unused && !text_equal(ids.items[i], recipe.id)))
			strlist_add(chosen, ids.items[i]);
	return 0;
}

static int
run_rm(const struct args *args, json_object *config, struct error *err)
{
	cleanup_strlist struct strlist chosen = { 0 };

	if (choose(args, config, &chosen, err) < 0)
		return -1;
	for (size_t i = 0; i < chosen.count; i++) {
		if (image_cache_remove(chosen.items[i], err) < 0)
			return -1;
		printf("removed %s\n", chosen.items[i]);
	}
	return 0;
}

const struct command command_image_rm = {
	.name = "image rm",
	.group = COMMANDS_SETUP,
	.summary = "remove base images from the cache",
	.description =
		"Removes base images from this controller's cache. What a backend has stored,\n"
		"and the warm VMs made from it, are left to \"labrun gc\".",
	.operands = "[ID]...",
	.max_operands = OPERANDS_ANY,
	.options =
		(const struct option_row[]){
			{ .name = "unused", .help = "all but the one that the config asks for" },
			{ .name = "all", .help = "all of them" },
			{ 0 },
		},
	.run = run_rm,
};
