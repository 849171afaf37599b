/* Keeping providers' keys out of a payload. */
#ifndef LABRUN_RUNNER_KEYS_H
#define LABRUN_RUNNER_KEYS_H

#include "common/settings.h"

/* The offset of the first thing that looks like a key and starts in [from, to), or -1. */
ssize_t keys_find(const char *data, size_t len, size_t from, size_t to, const char **provider);

/*
 * Refuses a key in the file or tree at folder/name ("" for all of the folder), naming its file and
 * line. allowed is the setting "allow_keys": NULL, a boolean, or globs of paths below the folder.
 */
int keys_check(const char *folder, const char *name, json_object *allowed, struct error *err);

#endif
