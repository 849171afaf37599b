/* A run's inputs as run.json records them: where each lay, and a hash of each of its parts. */
#ifndef LABRUN_RUNNER_INPUTS_H
#define LABRUN_RUNNER_INPUTS_H

#include "runner/run/run.h"

/* Sets "experiments" and "agents", each {NAME: {"folder", "sha256": {PART: hash}}}. */
int inputs_describe(const struct run *run, json_object *record, struct error *err);
/* Adds a phrase, such as "the workspace of two-sum", for each part that differs in two records. */
void inputs_compare(json_object *before, json_object *now, struct strlist *changes);
/* The first few phrases as one, for the caller to free. */
char *inputs_summarise(const struct strlist *changes);

#endif
