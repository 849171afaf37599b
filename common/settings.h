/*
 * Settings files, in libconfig's syntax. A file is read into JSON values that remember their file
 * and line, checked against a table, and then read with the getters of common/json.h.
 * Every failure is an ERROR_INPUT that starts with FILE:LINE.
 */
#ifndef LABRUN_SETTINGS_H
#define LABRUN_SETTINGS_H

#include "common/json.h"

#define SETTINGS_FILE_MAX (1 << 20)
#define SETTINGS_DEPTH_MAX 16
#define SETTINGS_COUNT_MAX 20000

enum setting_type {
	SETTING_STRING,
	SETTING_INT,    /* 1.0 will do for 1 */
	SETTING_NUMBER, /* 1 will do for 1.0 */
	SETTING_BOOL,
	SETTING_STRINGS, /* [ "a", "b" ] */
	SETTING_GROUP,   /* { ... }; with no members given, its owner checks the content */
	SETTING_GROUPS,  /* ( { ... }, { ... } ) */
	SETTING_MAP,     /* { ANY_NAME = "string"; } */
	SETTING_ANY,     /* its owner checks it */
};

/* One row of a table. A row with no name ends the table. */
struct setting {
	const char *name;
	enum setting_type type;
	bool required;
	double min, max;               /* for numbers; checked if max > min */
	const char *const *choices;    /* for a string: the values allowed, ending with NULL */
	const struct setting *members; /* for a group or groups */
};

/*
 * Reads a file as people save it: with a BOM, CR LF, trailing commas and large numbers. @include is
 * refused, as it would escape an experiment's hash. The caller releases the result.
 */
json_object *settings_read(const char *path, struct error *err);
/* The same for text in memory, named path in errors. */
json_object *settings_parse(const char *path, const char *text, size_t len, struct error *err);

/* Refuses a missing, unknown, mistyped or out-of-range setting. A NULL group has nothing to check.
 */
int settings_check(json_object *group, const struct setting *table, struct error *err);
/* Lays upper over base: groups merge, and all else is replaced. Values keep their origin. */
void settings_merge(json_object *base, json_object *upper);

/* The file that a value came from, or NULL. Borrowed. */
const char *settings_file(json_object *value);
/* A string as a path: "~/" is the home folder, and a relative one starts beside its file. */
char *settings_path(json_object *value);
/* Sets an ERROR_INPUT that starts with the value's FILE:LINE. */
void settings_blame(json_object *value, struct error *err, const char *fmt, ...) PRINTF_LIKE(3, 4);
#define settings_error(value, err, ...) (settings_blame(value, err, __VA_ARGS__), error_result())

#endif
