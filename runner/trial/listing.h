/* The guest's list of what the agent left, which is as hostile as the agent. */
#ifndef LABRUN_RUNNER_LISTING_H
#define LABRUN_RUNNER_LISTING_H

#include "common/json.h"

/*
 * Returns targets.json, made anew from only what the rules of common/target.h allow. Anything else
 * in the listing is an ERROR_GUEST. workspace is the experiment's folder of that name, or NULL.
 */
json_object *listing_check(json_object *listing, const struct strlist *targets,
			   const char *workspace, struct error *err);

#endif
