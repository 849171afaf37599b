/* Command lines. One table is behind parsing, --help, the manual pages and completion. */
#ifndef LABRUN_OPTIONS_H
#define LABRUN_OPTIONS_H

#include <stdint.h>
#include <stdio.h>

#include "common/strlist.h"

/* One row of a table. A row with no name ends the table. */
struct option_row {
	const char *name;  /* without the dashes */
	const char *value; /* what --help calls its value; NULL for a switch */
	const char *help;
	bool repeats;
};

/* --config and --help, which every command takes. */
extern const struct option_row options_common[];

struct args {
	struct strlist operands;
	struct strlist names; /* the options given, in order */
	struct strlist values;
};

/* Options and operands may mix, and "--" ends the options. table may be NULL. */
int args_parse(struct args *args, const struct option_row *table, int count, char **words,
	       struct error *err);
void args_free(struct args *args);

bool args_has(const struct args *args, const char *name);
/* An option's value, or NULL. Borrowed. */
const char *args_value(const struct args *args, const char *name);
/* Adds every value of an option that repeats. */
void args_values(const struct args *args, const char *name, struct strlist *values);
/* Each leaves *value alone if the option is absent. */
int args_int(const struct args *args, const char *name, int64_t min, int64_t max, int64_t *value,
	     struct error *err);
int args_number(const struct args *args, const char *name, double min, double max, double *value,
		struct error *err);

/* Prints the table's options and the common ones. */
void options_print(FILE *out, const struct option_row *table);

#endif
