/* packages.lock: {"format": 1, "request", "sources", "debs", "wheels"}. Anyone may have written it.
 */
#ifndef LABRUN_RUNNER_PACKAGES_LOCK_H
#define LABRUN_RUNNER_PACKAGES_LOCK_H

#include "common/json.h"

#define LOCK_FORMAT 1
#define LOCK_FILE_MAX (4 << 20)
#define LOCK_ITEMS_MAX 5000

/* Checks the form of the "sources", "debs" and "wheels" of a lock, or of a record. */
int lock_check_lists(json_object *lists, struct error *err);

/*
 * Reads the lock that was made for this request. Returns 1, or 0 if there is none. A lock that is
 * stale or malformed is an ERROR_INPUT, as is a link in a folder that is not trusted.
 */
int lock_read(const char *path, json_object *request, bool trusted, json_object **lock,
	      struct error *err);
/* Where the folder cannot be written, keeps the lock in labrun's state, where lock_read finds it.
 */
int lock_write(const char *path, json_object *request, json_object *lists, struct error *err);
/* Waits for other processes that may be writing this lock. Returns a descriptor to close, or -1. */
int lock_take_turn(const char *path, struct error *err);

#endif
