/*
 * Helpers over json-c. Getters accept NULL and values of any type, so they are safe on hostile
 * input, and what they return is borrowed. json-c's reference counts and printing are not
 * thread-safe: threads may share a value only through these getters and json_copy.
 */
#ifndef LABRUN_JSON_H
#define LABRUN_JSON_H

#include <json-c/json.h>
#include <stdbool.h>
#include <stdint.h>

#include "common/buf.h"
#include "common/strlist.h"

#define JSON_DEPTH_MAX 128

static inline void
json_release(json_object **value)
{
	json_object_put(*value);
}

#define cleanup_json CLEANUP(json_release)

/* Parses exactly one object or array, as UTF-8. Fails with ERROR_INPUT. */
json_object *json_parse(const char *text, size_t len, struct error *err);
/* The same for a file of at most limit bytes, as an editor may have saved it. */
json_object *json_read(const char *path, size_t limit, struct error *err);
/* Replaces a file in one step with the value, indented. */
int json_write(const char *path, json_object *value, struct error *err);
/* The value on one line, or indented. The text lasts until the value is printed again or freed. */
const char *json_text(json_object *value);
const char *json_pretty(json_object *value);
json_object *json_copy(json_object *value);

json_object *json_get(const json_object *object, const char *key);
/* NULL unless the value is a string with no NUL in it. */
const char *json_as_str(json_object *value);
const char *json_str(const json_object *object, const char *key);
const char *json_str_or(const json_object *object, const char *key, const char *fallback);
/* Takes 1.0 for 1, but not 1.5. */
int64_t json_int(const json_object *object, const char *key, int64_t fallback);
/* Whether the value is a finite number. */
bool json_is_number(const json_object *value);
double json_number(const json_object *object, const char *key, double fallback);
bool json_flag(const json_object *object, const char *key, bool fallback);
/* An array's length and items: 0 and NULL for anything else. */
size_t json_count(const json_object *array);
json_object *json_at(const json_object *array, size_t index);
/* Adds an array's strings to a list. */
void json_to_strlist(const json_object *array, struct strlist *list);

/* Loops over an array's items, up to the first null. */
#define json_each(item, array)                                                                     \
	for (size_t item##_index = 0; item##_index != SIZE_MAX; item##_index = SIZE_MAX)           \
		for (json_object * (item); ((item) = json_at(array, item##_index)); item##_index++)

/* A string value, with U+FFFD for each byte that is not UTF-8. */
json_object *json_new_text(const char *text, size_t len);
/* A number that prints with the fewest digits that read back the same; null if not finite. */
json_object *json_new_number(double value);
json_object *json_new_strings(const char *const *texts);

/* json_set and json_append take over the value, and return it. NULL stands for null. */
json_object *json_set(json_object *object, const char *key, json_object *value);
json_object *json_append(json_object *array, json_object *value);
void json_set_str(json_object *object, const char *key, const char *text);
void json_set_int(json_object *object, const char *key, int64_t value);
void json_set_number(json_object *object, const char *key, double value);
void json_set_bool(json_object *object, const char *key, bool value);

#endif
