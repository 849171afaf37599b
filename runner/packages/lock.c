#include "runner/packages/lock.h"

#include <string.h>

#include "common/fs.h"
#include "common/log.h"
#include "common/paths.h"
#include "runner/packages/deb.h"
#include "runner/packages/source.h"
#include "runner/packages/store.h"
#include "runner/packages/wheels.h"

static bool
is_deb(json_object *deb)
{
	return deb_is_name(json_str(deb, "name")) && deb_is_version(json_str(deb, "version")) &&
	       sha256_is_hex(json_str(deb, "sha256"));
}

static const struct list {
	const char *name;
	size_t limit;
	bool (*is_item)(json_object *item);
	const char *key; /* what no two items share */
} lists_table[] = {
	{ "sources", SOURCES_MAX, source_is_well_formed, NULL },
	{ "debs", LOCK_ITEMS_MAX, is_deb, "name" },
	{ "wheels", LOCK_ITEMS_MAX, wheel_is_well_formed, "file" },
};

static int
check_list(const struct list *list, json_object *items, struct error *err)
{
	cleanup_json json_object *seen = json_object_new_object();

	if (!json_object_is_type(items, json_type_array))
		return error_input(err, "\"%s\" is not a list", list->name);
	if (json_count(items) > list->limit)
		return error_input(err, "more than %zu %s", list->limit, list->name);
	for (size_t i = 0; i < json_count(items); i++) {
		json_object *item = json_at(items, i);

		if (!list->is_item(item))
			return error_input(err, "item %zu of \"%s\" is malformed", i + 1,
					   list->name);
		if (!list->key)
			continue;

		const char *key = json_str(item, list->key);
		if (json_get(seen, key))
			return error_input(err, "%s is listed twice", key);
		json_set_bool(seen, key, true);
	}
	return 0;
}

int
lock_check_lists(json_object *lists, struct error *err)
{
	for (size_t i = 0; i < COUNT_OF(lists_table); i++)
		if (check_list(&lists_table[i], json_get(lists, lists_table[i].name), err) < 0)
			return -1;
	return 0;
}

static char *
stand_in_path(const char *path, json_object *request, struct error *err)
{
	cleanup_free char *folder = paths_state("packages", err);
	char key[SHA256_HEX];
	struct sha256 hash;

	sha256_begin(&hash);
	sha256_add_field(&hash, path);
	sha256_add_field(&hash, json_text(request));
	sha256_end(&hash, key);
	return folder ? xasprintf("%s/%.16s.lock", folder, key) : NULL;
}

/* Appends what the first request has and the second lacks. */
static void
add_difference(json_object *first, json_object *second, const char *verb, struct buf *out)
{
	static const char *const keys[] = { "packages", "pip" };

	for (size_t i = 0; i < COUNT_OF(keys); i++) {
		cleanup_strlist struct strlist ours = { 0 };
		cleanup_strlist struct strlist theirs = { 0 };

		json_to_strlist(json_get(first, keys[i]), &ours);
		json_to_strlist(json_get(second, keys[i]), &theirs);
		for (size_t j = 0; j < ours.count && out->len < 400; j++)
			if (!strlist_has(&theirs, ours.items[j]))
				buf_printf(out, "%s\"%.60s\" was %s", out->len ? ", " : "",
					   ours.items[j], verb);
	}
}

static int
check_lock(json_object *lock, json_object *request, struct error *err)
{
	cleanup_buf struct buf changes = { 0 };

	if (json_int(lock, "format", 0) != LOCK_FORMAT)
		return error_input(err, "this labrun reads only locks of format %d", LOCK_FORMAT);
	add_difference(request, json_get(lock, "request"), "added", &changes);
	add_difference(json_get(lock, "request"), request, "removed", &changes);
	if (changes.len)
		return error_input(err,
				   "out of date: %s since it was written; delete it, and the next "
				   "run locks today's versions",
				   changes.data);
	return lock_check_lists(lock, err);
}

int
lock_read(const char *path, json_object *request, bool trusted, json_object **lock,
	  struct error *err)
{
	cleanup_free char *stand_in = NULL;
	struct stat info;

	if (lstat(path, &info) < 0) {
		path = stand_in = stand_in_path(path, request, err);
		if (!path || !fs_exists(path))
			return path ? 0 : -1;
		log_info("using the lock %s", path);
	} else if (trusted ? !fs_is_file(path) : !S_ISREG(info.st_mode)) {
		return error_input(err, "%s is not a regular file", path);
	}

	cleanup_json json_object *found = json_read(path, LOCK_FILE_MAX, err);
	if (!found)
		return -1;
	if (check_lock(found, request, err) < 0)
		return error_wrap(err, "%s", path);
	*lock = steal(found);
	return 1;
}

int
lock_write(const char *path, json_object *request, json_object *lists, struct error *err)
{
	cleanup_json json_object *lock = json_object_new_object();
	cleanup_free char *folder = path_parent(path);

	json_set_int(lock, "format", LOCK_FORMAT);
	json_set(lock, "request", json_copy(request));
	json_object_object_foreach (lists, name, list)
		json_set(lock, name, json_copy(list));
	if (lock_check_lists(lock, err) < 0)
		return error_wrap(err, "%s", path);
	if (access(folder, W_OK) == 0) {
		if (json_write(path, lock, err) < 0)
			return -1;
		log_info("wrote %s", path);
		return 0;
	}

	cleanup_free char *stand_in = stand_in_path(path, request, err);
	if (!stand_in || json_write(stand_in, lock, err) < 0)
		return -1;
	log_warn("%s is read-only, so its lock is %s; to share it, copy it to %s", folder, stand_in,
		 path);
	return 0;
}

int
lock_take_turn(const char *path, struct error *err)
{
	char key[SHA256_HEX];

	sha256_bytes(path, strlen(path), key);
	cleanup_free char *turn = store_path("packages-1/turns", key, err);
	return turn ? fs_lock(turn, 0, err) : -1;
}
