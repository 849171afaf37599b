/* Where a relay listens, and calls to its admin routes. Thread-safe once it is set up. */
#ifndef LABRUN_RUNNER_RELAY_ENDPOINT_H
#define LABRUN_RUNNER_RELAY_ENDPOINT_H

#include <curl/curl.h>

#include "common/json.h"

struct endpoint {
	char *url;         /* with no final slash */
	char *socket;      /* NULL unless the relay is private */
	char *ca_file;     /* NULL for the system's authorities */
	char *admin_token; /* a secret; NULL if the relay is private */
};

void endpoint_init_private(struct endpoint *endpoint, const char *socket);
/* From the config's relay group, which has a url. Reads the admin token. */
int endpoint_init_remote(struct endpoint *endpoint, json_object *settings, struct error *err);
void endpoint_free(struct endpoint *endpoint);

/* A handle set to reach this path and query, with no token. */
CURL *endpoint_handle(const struct endpoint *endpoint, const char *target) NEVER_NULL;

struct admin_call {
	const char *method;
	const char *target;
	json_object *body; /* may be NULL */
	bool cancellable;
};

/* Returns the answer, for the caller to release. A request that the relay refuses is ERROR_INPUT.
 */
json_object *endpoint_call(const struct endpoint *endpoint, const struct admin_call *call,
			   struct error *err);
/* Writes the answer to a GET, of any size, to a descriptor. */
int endpoint_download(const struct endpoint *endpoint, const char *target, int fd,
		      struct error *err);

#endif
