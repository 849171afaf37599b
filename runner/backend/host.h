/* What labrun offers a backend plugin: its settings, secrets, cache folder and log. */
#ifndef LABRUN_RUNNER_BACKEND_HOST_H
#define LABRUN_RUNNER_BACKEND_HOST_H

#include "runner/backend/backend.h"

/* Checks backends.NAME against the names that the plugin reads. The config must outlive it. */
struct backend_host *backend_host_new(json_object *config, const char *name,
				      const char *const *settings, struct error *err);
const struct labrun_host *backend_host_table(const struct backend_host *host);
/* Whether the plugin has refused one of its settings. */
bool backend_host_refused(struct backend_host *host);
/* NULL is allowed. */
void backend_host_free(struct backend_host *host);

#endif
