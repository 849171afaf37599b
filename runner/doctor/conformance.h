/* The conformance suite: each promise of labrun-backend.h, tried on one real VM. */
#ifndef LABRUN_RUNNER_CONFORMANCE_H
#define LABRUN_RUNNER_CONFORMANCE_H

#include "runner/backend/backend.h"
#include "runner/doctor/findings.h"

/* Adds a finding for each check, and removes what it made. Fails only if it is cancelled. */
int conformance_run(struct backend *backend, json_object *config, struct findings *findings,
		    struct error *err);

#endif
