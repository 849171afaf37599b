/* A labrun-relay of the runner's own, on a socket that only this user can reach. Not thread-safe.
 */
#ifndef LABRUN_RUNNER_RELAY_PRIVATE_H
#define LABRUN_RUNNER_RELAY_PRIVATE_H

#include <stdbool.h>
#include <sys/types.h>

#include "common/error.h"

struct private_relay {
	char *config_path; /* NULL for none */
	char *folder;
	char *socket;
	pid_t pid;    /* 0 while it does not run */
	int lifeline; /* its standard input: it exits when this closes, so also when we die */
};

/* Makes the socket's folder, and starts nothing. */
struct private_relay *private_relay_new(const char *config_path, struct error *err);
/* Starts the process, and waits until it listens. */
int private_relay_start(struct private_relay *relay, struct error *err);
/* Whether the process has just been found dead, with its status as process_wait gives it. */
bool private_relay_died(struct private_relay *relay, int *status);
void private_relay_stop(struct private_relay *relay);
/* Stops it and removes the folder. NULL is allowed. */
void private_relay_free(struct private_relay *relay);

#endif
