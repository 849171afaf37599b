/* Temporary files that a killed process left in the cache and the state. */
#ifndef LABRUN_RUNNER_STRAYS_H
#define LABRUN_RUNNER_STRAYS_H

#include "common/strlist.h"

/* Adds the paths of those that are too old to be still in the making. */
int strays_find(struct strlist *paths, struct error *err);

#endif
