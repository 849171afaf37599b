/*
 * A command of labrun. Its file defines command_NAME, and its folder's local.am adds NAME to
 * COMMANDS, from which the table is made.
 */
#ifndef LABRUN_RUNNER_COMMAND_H
#define LABRUN_RUNNER_COMMAND_H

#include "common/config.h"
#include "common/options.h"

#define OPERANDS_ANY SIZE_MAX

/* The headings of --help, in order. */
enum command_group {
	COMMANDS_RUNNING,
	COMMANDS_AUTHORING,
	COMMANDS_RESULTS,
	COMMANDS_SETUP,
};

struct command {
	const char *name; /* one word, or two as in "image build" */
	enum command_group group;
	const char *summary; /* one line, in lower case */
	const char
		*description; /* a paragraph for --help and the manual, with its own line breaks */
	const char *operands; /* as --help shows them; NULL for none */
	size_t min_operands;
	size_t max_operands;
	const struct option_row *options;
	/* Returns the exit status, or -1 with an error that main prints. The config is borrowed. */
	int (*run)(const struct args *args, json_object *config, struct error *err);
};

/* Ends with NULL. */
extern const struct command *const commands[];

#endif
