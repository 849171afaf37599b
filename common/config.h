/* The controller's config, which labrun and labrun-relay both read. */
#ifndef LABRUN_CONFIG_H
#define LABRUN_CONFIG_H

#include "common/settings.h"

/*
 * Reads the given file, or the default one if path is NULL. With neither, the result is an empty
 * group whose settings_file is NULL. Only the top level is checked here: each group's owner
 * checks that group. The caller releases the result.
 */
json_object *config_load(const char *path, struct error *err);

#endif
