/* labrun image push. */
#include "common/cancel.h"
#include "common/log.h"
#include "runner/backend/backend.h"
#include "runner/cli/command.h"
#include "runner/image/manifest.h"

#define PUSH_SECONDS (4 * 3600) /* a slow link */

static int
push(struct backend *backend, const struct args *args, json_object *config, struct error *err)
{
	CLEANUP(image_free) struct image image = { 0 };
	char id[LABRUN_ID_SIZE];

	if ((args->operands.count ? manifest_load_image(args->operands.items[0], &image, err)
				  : image_ensure(config, &image, err)) < 0)
		return -1;

	const struct labrun_file file = {
		.size = sizeof(file),
		.path = image.path,
		.sha256 = image.sha256,
		.bytes = image.bytes,
	};
	struct labrun_call call = backend_call(PUSH_SECONDS);
	log_info("storing %s (%.0f MB) on %s", image.path, (double)image.bytes / 1e6,
		 backend->traits.place);
	if (backend->table.store_image(backend->session, &file, id, &call) < 0)
		return backend_error(backend, &call, err);
	puts(id);
	return 0;
}

static int
run_push(const struct args *args, json_object *config, struct error *err)
{
	cancel_on_signals();

	struct backend *backend = backend_open(config, args_value(args, "backend"), err);
	int result = backend ? push(backend, args, config, err) : -1;
	backend_close(backend);
	return result;
}

const struct command command_image_push = {
	.name = "image push",
	.group = COMMANDS_SETUP,
	.summary = "make a base image into a base VM on the hypervisor",
	.description =
		"Stores a base image on the backend, and prints the id that it has there. FILE is\n"
		"the folder of an image that labrun built, on any machine, or the disk in that\n"
		"folder. Without FILE it is the image that the config asks for.",
	.operands = "[FILE]",
	.max_operands = 1,
	.options =
		(const struct option_row[]){
			{ .name = "backend", .value = "NAME", .help = "use this backend" },
			{ 0 },
		},
	.run = run_push,
};
