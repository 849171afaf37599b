#include "common/json.h"

#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "common/fs.h"
#include "common/text.h"

static size_t
line_of(const char *text, size_t offset)
{
	size_t line = 1;

	for (size_t i = 0; i < offset; i++)
		line += text[i] == '\n';
	return line;
}

json_object *
json_parse(const char *text, size_t len, struct error *err)
{
	if (len > INT_MAX || !text_is_utf8(text, len)) {
		error_input(err, "not valid JSON: %s", len > INT_MAX ? "too large" : "not UTF-8");
		return NULL;
	}

	struct json_tokener *tokener = json_tokener_new_ex(JSON_DEPTH_MAX);
	json_tokener_set_flags(tokener, JSON_TOKENER_STRICT);
	cleanup_json json_object *value = json_tokener_parse_ex(tokener, len ? text : "", (int)len);
	enum json_tokener_error fault = json_tokener_get_error(tokener);
	size_t end = json_tokener_get_parse_end(tokener);
	json_tokener_free(tokener);

	if (fault == json_tokener_error_depth)
		error_input(err, "JSON nested deeper than the limit of %d", JSON_DEPTH_MAX);
	else if (fault == json_tokener_continue)
		error_input(err, "not valid JSON: it ends too soon");
	else if (fault != json_tokener_success || end != len)
		error_input(err, "not valid JSON: %s in line %zu",
			    fault ? json_tokener_error_desc(fault) : "text after the end",
			    line_of(text, end < len ? end : len));
	else if (!json_object_is_type(value, json_type_object) &&
		 !json_object_is_type(value, json_type_array))
		error_input(err, "not a JSON object or array");
	else
		return steal(value);
	return NULL;
}

json_object *
json_read(const char *path, size_t limit, struct error *err)
{
	cleanup_buf struct buf text = { 0 };

	if (fs_read(path, limit, &text, err) < 0)
		return NULL;
	text_normalise(&text);
	json_object *value = json_parse(buf_str(&text), text.len, err);
	if (!value)
		error_wrap(err, "%s", path);
	return value;
}

int
json_write(const char *path, json_object *value, struct error *err)
{
	cleanup_free char *text = xasprintf("%s\n", json_pretty(value));

	return fs_replace(path, text, strlen(text), 0644, err);
}

const char *
json_text(json_object *value)
{
	return json_object_to_json_string_ext(value, JSON_C_TO_STRING_NOSLASHESCAPE);
}

const char *
json_pretty(json_object *value)
{
	return json_object_to_json_string_ext(value, JSON_C_TO_STRING_NOSLASHESCAPE |
							     JSON_C_TO_STRING_PRETTY |
							     JSON_C_TO_STRING_SPACED);
}

/* json-c's own deep copy refuses values that carry user data, as settings do. */
json_object *
json_copy(json_object *value)
{
	json_object *copy = NULL;

	switch (json_object_get_type(value)) {
	case json_type_null:
		break;
	case json_type_boolean:
		return json_object_new_boolean(json_object_get_boolean(value));
	case json_type_double:
		return json_new_number(json_object_get_double(value));
	case json_type_int:
		if (json_object_get_int64(value) == INT64_MAX)
			return json_object_new_uint64(json_object_get_uint64(value));
		return json_object_new_int64(json_object_get_int64(value));
	case json_type_string:
		return json_object_new_string_len(json_object_get_string(value),
						  json_object_get_string_len(value));
	case json_type_array:
		copy = json_object_new_array();
		for (size_t i = 0; i < json_count(value); i++)
			json_append(copy, json_copy(json_at(value, i)));
		break;
	case json_type_object: {
		copy = json_object_new_object();
		json_object_object_foreach (value, key, member)
			json_set(copy, key, json_copy(member));
		break;
	}
	}
	return copy;
}

json_object *
json_get(const json_object *object, const char *key)
{
	json_object *value = NULL;

	return json_object_object_get_ex(object, key, &value) ? value : NULL;
}

const char *
json_as_str(json_object *value)
{
	if (!json_object_is_type(value, json_type_string))
		return NULL;
	const char *text = json_object_get_string(value);
	return strlen(text) == (size_t)json_object_get_string_len(value) ? text : NULL;
}

const char *
json_str(const json_object *object, const char *key)
{
	return json_as_str(json_get(object, key));
}

const char *
json_str_or(const json_object *object, const char *key, const char *fallback)
{
	const char *text = json_str(object, key);

	return text ? text : fallback;
}

int64_t
json_int(const json_object *object, const char *key, int64_t fallback)
{
	const json_object *value = json_get(object, key);

	if (json_object_is_type(value, json_type_int))
		return json_object_get_int64(value);
	double number = json_number(object, key, 0.5);
	return fabs(number) < 0x1p53 && (double)(int64_t)number == number ? (int64_t)number
									  : fallback;
}

bool
json_is_number(const json_object *value)
{
	return json_object_is_type(value, json_type_int) ||
	       (json_object_is_type(value, json_type_double) &&
		isfinite(json_object_get_double(value)));
}

double
json_number(const json_object *object, const char *key, double fallback)
{
	const json_object *value = json_get(object, key);

	return json_is_number(value) ? json_object_get_double(value) : fallback;
}

bool
json_flag(const json_object *object, const char *key, bool fallback)
{
	const json_object *value = json_get(object, key);

	return json_object_is_type(value, json_type_boolean) ? json_object_get_boolean(value)
							     : fallback;
}

size_t
json_count(const json_object *array)
{
	return json_object_is_type(array, json_type_array) ? json_object_array_length(array) : 0;
}

json_object *
json_at(const json_object *array, size_t index)
{
	return index < json_count(array) ? json_object_array_get_idx(array, index) : NULL;
}

void
json_to_strlist(const json_object *array, struct strlist *list)
{
	json_each (item, array)
		if (json_as_str(item))
			strlist_add(list, json_as_str(item));
}

json_object *
json_new_text(const char *text, size_t len)
{
	cleanup_buf struct buf valid = { 0 };

	text_add_utf8(&valid, text, len);
	return json_object_new_string_len(buf_str(&valid), (int)valid.len);
}

json_object *
json_new_number(double value)
{
	char text[32];

	if (!isfinite(value))
		return NULL;
	for (int digits = 15; digits <= 17; digits++) {
		snprintf(text, sizeof(text), "%.*g", digits, value);
		if (strtod(text, NULL) == value)
			break;
	}
	return json_object_new_double_s(value, text);
}

json_object *
json_new_strings(const char *const *texts)
{
	json_object *array = json_object_new_array();

	for (; texts && *texts; texts++)
		json_append(array, json_new_text(*texts, strlen(*texts)));
	return array;
}

json_object *
json_set(json_object *object, const char *key, json_object *value)
{
	if (json_object_object_add(object, key, value) < 0)
		abort();
	return value;
}

json_object *
json_append(json_object *array, json_object *value)
{
	if (json_object_array_add(array, value) < 0)
		abort();
	return value;
}

void
json_set_str(json_object *object, const char *key, const char *text)
{
	json_set(object, key, text ? json_new_text(text, strlen(text)) : NULL);
}

void
json_set_int(json_object *object, const char *key, int64_t value)
{
	json_set(object, key, json_object_new_int64(value));
}

void
json_set_number(json_object *object, const char *key, double value)
{
	json_set(object, key, json_new_number(value));
}

void
json_set_bool(json_object *object, const char *key, bool value)
{
	json_set(object, key, json_object_new_boolean(value));
}
