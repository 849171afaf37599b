/* The results of some runs and trials, read for a report. Nothing here checks a signature. */
#ifndef LABRUN_RUNNER_RESULTS_H
#define LABRUN_RUNNER_RESULTS_H

#include "common/json.h"

struct outcome {
	char *folder;
	char *label;      /* who made it: the agent with its model */
	json_object *row; /* its entry in the report's "trials", which owns it */
	const char *experiment;
	bool counted; /* false for a fault that is not the agent's */
	bool passed;
	double score; /* 0 if it has none */
};

/* Start with { 0 }. */
struct results {
	struct outcome *outcomes; /* in the order of the plans */
	size_t count;
	size_t room;
	json_object *rows;
	json_object *runs;
	json_object *known; /* the trials read so far, so that none counts twice */
	size_t not_run;
	size_t attempts;
	double spent_usd; /* by agents and judges, in every attempt */
};

/* Adds a run's folder or a trial's. */
int results_add(struct results *results, const char *folder, struct error *err);
void results_free(struct results *results);

/* Reads a trial's result.json, and refuses one that a report cannot use. */
json_object *result_read(const char *folder, struct error *err);
bool result_passed(json_object *result);

#endif
