/* Loading a backend plugin, and calling it. */
#ifndef LABRUN_RUNNER_BACKEND_H
#define LABRUN_RUNNER_BACKEND_H

#include "backends/labrun-backend.h"
#include "common/config.h"

struct backend {
	struct labrun_backend table; /* the plugin's, with NULL for all that it lacks */
	struct labrun_session *session;
	struct labrun_traits traits;
	struct backend_host *host;
};

/*
 * Loads and opens the named plugin, or the config's if name is NULL. It is looked for in the
 * folders of $LABRUN_BACKEND_PATH, then among labrun's own. The config must outlive it.
 */
struct backend *backend_open(json_object *config, const char *name, struct error *err);
void backend_close(struct backend *backend);

/* A call with a deadline this many seconds from now, which Ctrl-C cancels. */
struct labrun_call backend_call(int seconds);
/* The same for cleaning up, which nothing cancels. */
struct labrun_call backend_cleanup_call(int seconds);
/* Turns a failed call into an error that starts with the backend's name. Returns -1. */
int backend_error(const struct backend *backend, const struct labrun_call *call, struct error *err);

#endif
