/* Git histories, which may be hostile. */
#ifndef LABRUN_RUNNER_HISTORY_H
#define LABRUN_RUNNER_HISTORY_H

#include "common/fs.h"
#include "runner/audit/matcher.h"

/* Whether an entry is the objects folder of a repository, under whatever name. */
bool history_is_store(const struct fs_entry *entry);
/*
 * Gives the matcher every object in a store, reachable or not. name is the repository's, for
 * findings. It fails if the store cannot be read to its end.
 */
int history_scan(const char *store, const char *name, struct matcher *matcher, struct error *err);

#endif
