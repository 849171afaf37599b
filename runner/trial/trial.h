/* One agent on one experiment, once. */
#ifndef LABRUN_RUNNER_TRIAL_H
#define LABRUN_RUNNER_TRIAL_H

#include "runner/backend/backend.h"
#include "runner/evidence/seal.h"
#include "runner/experiment/experiment.h"
#include "runner/relay/client.h"

/* What the trials of one process share: the backend, the base image, packages and warm VMs. */
struct lab;

struct lab_options {
	const char *backend; /* NULL for the config's */
	bool cold;
	struct relay *relay; /* borrowed; NULL if no trial calls a model */
	const struct signer *signer;
	const char *packages_folder; /* where the packages' evidence goes */
};

/* Opens the backend, builds the image if need be, and clears what dead runs left. */
struct lab *lab_open(json_object *config, const struct lab_options *options, struct error *err);
/* Parks the warm VMs. */
void lab_close(struct lab *lab);
/* Fetches and verifies a pair's packages. Call it for each pair, from one thread, before its
 * trials. */
int lab_prepare(struct lab *lab, const struct experiment *experiment, const struct agent *agent,
		struct error *err);
/* How many VMs of this size the backend's cores and memory hold at once; at least 1. */
size_t lab_capacity(struct lab *lab, int memory_mb, int cpus);

/* A model call, as the guest sent it. */
struct model_request {
	bool by_grader;
	const char *method;
	const char *target;
	const char *body;
	size_t body_len;
};

struct model_answer {
	int status;
	char content_type[128];
	struct buf body;
};

struct trial_plan {
	const char *run;
	const struct experiment *experiment;
	const struct agent *agent;
	const char *model; /* NULL for none */
	int repeat;
	int attempt;
	struct budget budget;
	double run_usd;     /* as in struct grant_request */
	const char *folder; /* an empty folder, for the evidence */

	/* The rest is optional. The callbacks come on the trial's thread. */
	void *context;
	void (*on_step)(void *context, const char *step);
	/* Answers model calls in place of the relay. */
	void (*answer)(void *context, const struct model_request *request,
		       struct model_answer *answer);
	const char *dialect; /* with answer: what relay_model_dialect would say */
	const char *grader_dialect;
	/* May add to the result and to the folder, just before both are sealed. */
	int (*amend)(void *context, json_object *result, const char *folder, struct error *err);
	/* An earlier trial's folder: its collected files are graded, and no agent runs. */
	const char *regrade;
};

/*
 * Runs a trial, and seals its evidence whatever its status. Returns what result.json holds, for the
 * caller to release; NULL only if the evidence could not be written. Thread-safe.
 */
json_object *trial_run(struct lab *lab, const struct trial_plan *plan, struct error *err);

#endif
