#include "common/options.h"

#include <string.h>

#include "common/text.h"

const struct option_row options_common[] = {
	{ .name = "config", .value = "FILE", .help = "read this config, not the default one" },
	{ .name = "help", .help = "show this help" },
	{ 0 },
};

static const struct option_row *
find(const struct option_row *table, const char *name, struct error *err)
{
	const struct option_row *tables[] = { table, options_common };
	cleanup_strlist struct strlist names = { 0 };

	for (size_t i = 0; i < COUNT_OF(tables); i++) {
		for (const struct option_row *row = tables[i]; row && row->name; row++) {
			if (strcmp(row->name, name) == 0)
				return row;
			strlist_add(&names, row->name);
		}
	}

	const char *nearest = text_nearest(name, strlist_vector(&names));
	if (nearest)
		error_input(err, "unknown option --%s; did you mean --%s?", name, nearest);
	else
		error_input(err, "unknown option --%s; --help lists the options", name);
	return NULL;
}

/* Returns how many words it took. next is NULL at the end of the line. */
static int
parse_option(struct args *args, const struct option_row *table, const char *word, const char *next,
	     struct error *err)
{
	if (strcmp(word, "-h") == 0)
		word = "--help";
	if (word[1] != '-')
		return error_input(err, "unknown option %s; options start with two dashes", word);

	cleanup_free char *name = xstrndup(word + 2, strcspn(word + 2, "="));
	const struct option_row *row = find(table, name, err);
	const char *attached = strchr(word, '=');
	if (!row)
		return -1;
	if (!row->value && attached)
		return error_input(err, "--%s takes no value", name);

	const char *value = attached ? attached + 1 : row->value ? next : "";
	if (!value || (row->value && !*value))
		return error_input(err, "--%s needs a value: %s", name, row->value);
	if (row->value && !row->repeats && args_has(args, name))
		return error_input(err, "--%s is given twice", name);
	strlist_add(&args->names, name);
	strlist_add(&args->values, value);
	return row->value && !attached ? 2 : 1;
}

int
args_parse(struct args *args, const struct option_row *table, int count, char **words,
	   struct error *err)
{
	bool options_ended = false;

	for (int i = 0, taken; i < count; i += taken) {
		taken = 1;
		if (options_ended || words[i][0] != '-' || !words[i][1])
			strlist_add(&args->operands, words[i]);
		else if (strcmp(words[i], "--") == 0)
			options_ended = true;
		else
			taken = parse_option(args, table, words[i],
					     i + 1 < count ? words[i + 1] : NULL, err);
		if (taken < 0)
			return -1;
	}
	return 0;
}

void
args_free(struct args *args)
{
	strlist_free(&args->operands);
	strlist_free(&args->names);
	strlist_free(&args->values);
}

bool
args_has(const struct args *args, const char *name)
{
	return strlist_has(&args->names, name);
}

const char *
args_value(const struct args *args, const char *name)
{
	for (size_t i = 0; i < args->names.count; i++)
		if (strcmp(args->names.items[i], name) == 0)
			return args->values.items[i];
	return NULL;
}

void
args_values(const struct args *args, const char *name, struct strlist *values)
{
	for (size_t i = 0; i < args->names.count; i++)
		if (strcmp(args->names.items[i], name) == 0)
			strlist_add(values, args->values.items[i]);
}

int
args_int(const struct args *args, const char *name, int64_t min, int64_t max, int64_t *value,
	 struct error *err)
{
	const char *text = args_value(args, name);

	if (text && (!text_to_int(text, value) || *value < min || *value > max))
		return error_input(err,
				   "--%s is \"%s\", but must be a whole number from %lld to %lld",
				   name, text, (long long)min, (long long)max);
	return 0;
}

int
args_number(const struct args *args, const char *name, double min, double max, double *value,
	    struct error *err)
{
	const char *text = args_value(args, name);

	if (text && (!text_to_double(text, value) || *value < min || *value > max))
		return error_input(err, "--%s is \"%s\", but must be a number from %.15g to %.15g",
				   name, text, min, max);
	return 0;
}

void
options_print(FILE *out, const struct option_row *table)
{
	const struct option_row *tables[] = { table, options_common };

	for (size_t i = 0; i < COUNT_OF(tables); i++) {
		for (const struct option_row *row = tables[i]; row && row->name; row++) {
			cleanup_free char *form =
				xasprintf("--%s %s", row->name, row->value ? row->value : "");

			fprintf(out, "  %-22s %s%s\n", form, row->help,
				row->repeats ? " (can be repeated)" : "");
		}
	}
}
