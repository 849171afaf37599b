/* The process-wide request to stop, which long operations poll. */
#ifndef LABRUN_CANCEL_H
#define LABRUN_CANCEL_H

#include <stdbool.h>
#include <stdint.h>

#include "common/error.h"

/* Makes SIGINT, SIGTERM and SIGHUP ask for a stop, so that the caller can clean up first. */
void cancel_on_signals(void);
void cancel_request(void);
bool cancel_requested(void);
/* Fails with ERROR_CANCELLED once a stop was asked for. */
int cancel_check(struct error *err);
/* Sleeps, but fails as cancel_check does within 50 ms of a request. */
int cancel_sleep(int64_t ms, struct error *err);

#endif
