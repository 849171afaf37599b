/* labrun init. */
#include "common/fs.h"
#include "common/paths.h"
#include "common/text.h"
#include "runner/cli/command.h"

static int
copy_entry(const struct fs_entry *entry, void *folder, struct error *err)
{
	cleanup_free char *path = path_join(folder, entry->relative);

	if (text_equal(path_name(path), "__pycache__"))
		return FS_WALK_SKIP;
	if (S_ISDIR(entry->stat.st_mode))
		return fs_make_folder(path, 0777, err);
	return fs_copy(entry->path, path, 0666, err);
}

static int
run_init(const struct args *args, json_object *config, struct error *err)
{
	char *folder = args->operands.items[0];
	cleanup_free char *template = paths_data("runner/experiment/template");
	cleanup_strlist struct strlist names = { 0 };

	(void)config;
	if (fs_make_folder(folder, 0777, err) < 0 || fs_list(folder, &names, err) < 0)
		return error_input(err, "%s", err->message);
	for (size_t i = 0; i < names.count; i++)
		if (names.items[i][0] != '.')
			return error_input(err, "%s holds \"%s\"; init needs a new or empty folder",
					   folder, names.items[i]);
	if (fs_walk(template, copy_entry, folder, err) < 0)
		return -1;

	cleanup_free char *shown = text_printable_line(folder);
	printf("Wrote an experiment to %s:\n\n"
	       "  task.md          what the agent is asked to do\n"
	       "  workspace/       the files that it starts with\n"
	       "  evaluation/      the grader and its tests, which the agent never sees\n"
	       "  solution/        a right answer, for --agent oracle\n"
	       "  experiment.cfg   what is writable, how to grade, and the limits\n\n"
	       "Try it: labrun run '%s' --agent oracle --agent none\n",
	       shown, shown);
	return 0;
}

const struct command command_init = {
	.name = "init",
	.group = COMMANDS_AUTHORING,
	.summary = "write a working experiment to start from",
	.description = "Writes a small experiment into a new or empty folder: a task, a workspace, "
		       "hidden\n"
		       "tests with their grader, and a solution.",
	.operands = "DIR",
	.min_operands = 1,
	.max_operands = 1,
	.run = run_init,
};
