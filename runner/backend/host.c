#include "runner/backend/host.h"

#include <pthread.h>
#include <stdio.h>

#include "common/fs.h"
#include "common/log.h"
#include "common/paths.h"
#include "common/secret.h"
#include "common/text.h"

/* One setting, in each form that a plugin can ask for. */
struct value {
	const char *name;
	json_object *source;
	struct strlist items;
	char *path;
	char *secret;
};

struct backend_host {
	struct labrun_host table; /* first, so that a callback finds the rest */
	json_object *group;
	char *name;
	char *cache_dir;
	struct value *values;
	size_t count;
	pthread_mutex_t lock; /* over the secrets and refused */
	bool refused;
};

static struct backend_host *
host_of(const struct labrun_host *table)
{
	return (struct backend_host *)table;
}

static struct value *
find_value(const struct labrun_host *table, const char *name)
{
	struct backend_host *host = host_of(table);

	for (size_t i = 0; i < host->count; i++)
		if (text_equal(host->values[i].name, name))
			return &host->values[i];
	return NULL;
}

static int
fail_for_good(struct labrun_call *call, const struct error *err)
{
	call->fault = LABRUN_NEVER;
	snprintf(call->message, sizeof(call->message), "%.*s", (int)sizeof(call->message) - 1,
		 err->message);
	return -1;
}

static const char *
give_setting(const struct labrun_host *table, const char *name, size_t index)
{
	const struct value *value = find_value(table, name);

	return value && index < value->items.count ? value->items.items[index] : NULL;
}

static const char *
give_path(const struct labrun_host *table, const char *name)
{
	const struct value *value = find_value(table, name);

	return value ? value->path : NULL;
}

static int
refuse(const struct labrun_host *table, const char *name, const char *reason,
       struct labrun_call *call)
{
	struct backend_host *host = host_of(table);
	const struct value *value = find_value(table, name);
	json_object *blamed = value ? value->source : host->group;
	struct error err;

	if (blamed)
		settings_blame(blamed, &err, "\"%s\": %s", name, reason);
	else
		error_format(&err, ERROR_INPUT, "backends.%s.%s in the config: %s", host->name,
			     name, reason);
	pthread_mutex_lock(&host->lock);
	host->refused = true;
	pthread_mutex_unlock(&host->lock);
	return fail_for_good(call, &err);
}

static const char *
give_secret(const struct labrun_host *table, const char *name, struct labrun_call *call)
{
	struct backend_host *host = host_of(table);
	struct value *value = find_value(table, name);
	struct error err;

	if (!value || !json_as_str(value->source)) {
		refuse(table, name, "it must name a secret's source, such as \"env:NAME\"", call);
		return NULL;
	}
	pthread_mutex_lock(&host->lock);
	if (!value->secret)
		value->secret = secret_read(value->source, &err);
	const char *secret = value->secret;
	if (!secret) {
		host->refused |= err.kind == ERROR_INPUT;
		fail_for_good(call, &err);
	}
	pthread_mutex_unlock(&host->lock);
	return secret;
}

static void
write_log(const struct labrun_host *table, enum labrun_log_level level, const char *text)
{
	const char *name = host_of(table)->name;

	if (level == LABRUN_LOG_DEBUG)
		log_debug("%s: %s", name, text);
	else if (level == LABRUN_LOG_INFO)
		log_info("%s: %s", name, text);
	else
		log_warn("%s: %s", name, text);
}

static int
add_item(struct value *value, json_object *item, struct error *err)
{
	if (json_as_str(item))
		strlist_add(&value->items, json_as_str(item));
	else if (json_object_is_type(item, json_type_double))
		strlist_addf(&value->items, "%.15g", json_object_get_double(item));
	else if (json_object_is_type(item, json_type_int) ||
		 json_object_is_type(item, json_type_boolean))
		strlist_add(&value->items, json_object_get_string(item));
	else
		return settings_error(value->source, err,
				      "\"%s\" must be a string, a number, true, false, or a list "
				      "of those",
				      value->name);
	return 0;
}

static char *
absolute_path(json_object *source)
{
	cleanup_free char *path = settings_path(source);
	cleanup_free char *here = path[0] == '/' ? NULL : realpath(".", NULL);

	return here ? path_join(here, path) : steal(path);
}

static int
read_value(struct value *value, struct error *err)
{
	if (json_as_str(value->source))
		value->path = absolute_path(value->source);
	if (!json_object_is_type(value->source, json_type_array))
		return add_item(value, value->source, err);
	json_each (item, value->source)
		if (add_item(value, item, err) < 0)
			return -1;
	return 0;
}

static int
read_values(struct backend_host *host, const char *const *settings, struct error *err)
{
	size_t known = 0;

	while (settings && settings[known])
		known++;

	cleanup_free struct setting *table = xcalloc(known + 1, sizeof(*table));
	for (size_t i = 0; i < known; i++)
		table[i] = (struct setting){ .name = settings[i], .type = SETTING_ANY };
	if (settings_check(host->group, table, err) < 0)
		return -1;

	host->values = xcalloc(known + 1, sizeof(*host->values));
	for (size_t i = 0; i < known; i++) {
		json_object *source = json_get(host->group, settings[i]);

		if (!source)
			continue;
		struct value *value = &host->values[host->count++];
		*value = (struct value){ .name = settings[i], .source = source };
		if (read_value(value, err) < 0)
			return -1;
	}
	return 0;
}

struct backend_host *
backend_host_new(json_object *config, const char *name, const char *const *settings,
		 struct error *err)
{
	struct backend_host *host = xcalloc(1, sizeof(*host));
	cleanup_free char *folder = path_join("backends", name);

	pthread_mutex_init(&host->lock, NULL);
	host->name = xstrdup(name);
	host->group = json_get(json_get(config, "backends"), name);
	if (read_values(host, settings, err) == 0)
		host->cache_dir = paths_cache(folder, err);
	if (!host->cache_dir) {
		backend_host_free(host);
		return NULL;
	}
	host->table = (struct labrun_host){
		.size = sizeof(host->table),
		.cache_dir = host->cache_dir,
		.setting = give_setting,
		.path = give_path,
		.secret = give_secret,
		.refuse = refuse,
		.log = write_log,
	};
	return host;
}

const struct labrun_host *
backend_host_table(const struct backend_host *host)
{
	return &host->table;
}

bool
backend_host_refused(struct backend_host *host)
{
	pthread_mutex_lock(&host->lock);
	bool refused = host->refused;
	pthread_mutex_unlock(&host->lock);
	return refused;
}

void
backend_host_free(struct backend_host *host)
{
	if (!host)
		return;
	for (size_t i = 0; i < host->count; i++) {
		strlist_free(&host->values[i].items);
		free(host->values[i].path);
		secret_free(host->values[i].secret);
	}
	pthread_mutex_destroy(&host->lock);
	free(host->values);
	free(host->cache_dir);
	free(host->name);
	free(host);
}
