/* Settings against their tables. */
#include "common/settings.h"

#include <string.h>

#include "common/text.h"

static const char *const descriptions[] = {
	[SETTING_STRING] = "a string in double quotes",
	[SETTING_INT] = "a whole number",
	[SETTING_NUMBER] = "a number",
	[SETTING_BOOL] = "true or false",
	[SETTING_STRINGS] = "a list of strings, such as [ \"a\", \"b\" ]",
	[SETTING_GROUP] = "a group, such as { name = value; }",
	[SETTING_GROUPS] = "a list of groups, such as ( { name = value; } )",
	[SETTING_MAP] = "a group of strings, such as { NAME = \"value\"; }",
	[SETTING_ANY] = "a value",
};

static bool
is_list_of(json_object *value, json_type type)
{
	json_each (item, value)
		if (!json_object_is_type(item, type))
			return false;
	return json_object_is_type(value, json_type_array);
}

static bool
is_map(json_object *value)
{
	if (!json_object_is_type(value, json_type_object))
		return false;
	json_object_object_foreach (value, name, member)
		if (!json_str(value, name))
			return false;
	return true;
}

static bool
has_type(json_object *group, const struct setting *row)
{
	json_object *value = json_get(group, row->name);

	switch (row->type) {
	case SETTING_STRING:
		return json_as_str(value) != NULL;
	case SETTING_INT:
		return json_int(group, row->name, 0) == json_int(group, row->name, 1);
	case SETTING_NUMBER:
		return json_is_number(value);
	case SETTING_BOOL:
		return json_object_is_type(value, json_type_boolean);
	case SETTING_STRINGS:
		return is_list_of(value, json_type_string);
	case SETTING_GROUP:
		return json_object_is_type(value, json_type_object);
	case SETTING_GROUPS:
		return is_list_of(value, json_type_object);
	case SETTING_MAP:
		return is_map(value);
	case SETTING_ANY:
		break;
	}
	return true;
}

static int
check_choice(json_object *value, const struct setting *row, struct error *err)
{
	cleanup_strlist struct strlist choices = { 0 };

	strlist_add_all(&choices, row->choices);
	if (strlist_has(&choices, json_as_str(value)))
		return 0;
	cleanup_free char *listed = strlist_join(&choices, "\", \"");
	return settings_error(value, err, "\"%s\" is \"%s\", but must be one of \"%s\"", row->name,
			      json_as_str(value), listed);
}

static int
check_row(json_object *group, const struct setting *row, struct error *err)
{
	json_object *value = json_get(group, row->name);

	if (!value)
		return row->required ? settings_error(group, err, "the setting \"%s\" is missing",
						      row->name)
				     : 0;
	if (!has_type(group, row))
		return settings_error(value, err, "\"%s\" must be %s", row->name,
				      descriptions[row->type]);

	double number = json_number(group, row->name, row->min);
	if (row->max > row->min && (number < row->min || number > row->max))
		return settings_error(value, err,
				      "\"%s\" is %.15g, but must be from %.15g to %.15g", row->name,
				      number, row->min, row->max);
	if (row->choices && row->type == SETTING_STRING)
		return check_choice(value, row, err);
	if (!row->members)
		return 0;
	if (row->type == SETTING_GROUP)
		return settings_check(value, row->members, err);
	json_each (item, value)
		if (settings_check(item, row->members, err) < 0)
			return -1;
	return 0;
}

static int
check_names(json_object *group, const struct setting *table, struct error *err)
{
	cleanup_strlist struct strlist names = { 0 };

	for (const struct setting *row = table; row->name; row++)
		strlist_add(&names, row->name);
	json_object_object_foreach (group, name, value) {
		if (strlist_has(&names, name))
			continue;

		const char *nearest = text_nearest(name, strlist_vector(&names));
		if (nearest)
			return settings_error(value, err,
					      "unknown setting \"%s\"; did you mean \"%s\"?", name,
					      nearest);
		cleanup_free char *known = strlist_join(&names, ", ");
		return settings_error(value, err, "unknown setting \"%s\"; known here: %s", name,
				      names.count ? known : "none");
	}
	return 0;
}

int
settings_check(json_object *group, const struct setting *table, struct error *err)
{
	if (!group)
		return 0;
	if (!json_object_is_type(group, json_type_object))
		return settings_error(group, err, "this must be %s", descriptions[SETTING_GROUP]);
	if (check_names(group, table, err) < 0)
		return -1;
	for (const struct setting *row = table; row->name; row++)
		if (check_row(group, row, err) < 0)
			return -1;
	return 0;
}

void
settings_merge(json_object *base, json_object *upper)
{
	json_object_object_foreach (upper, name, value) {
		json_object *under = json_get(base, name);

		if (json_object_is_type(under, json_type_object) &&
		    json_object_is_type(value, json_type_object))
			settings_merge(under, value);
		else
			json_set(base, name, json_object_get(value));
	}
}
