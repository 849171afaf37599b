/* What follows from a run's list of trials. */
#ifndef LABRUN_RUNNER_PLAN_H
#define LABRUN_RUNNER_PLAN_H

#include "runner/run/run.h"

/* Gives each trial its id. The same list always gets the same ids. */
int plan_name_trials(struct run *run, struct error *err);
/* A trial as run.json lists it. */
json_object *plan_trial_json(const struct run_trial *trial);
struct budget plan_budget(const struct run *run, const struct run_trial *trial);
/* Adds the models that a trial would call through the relay. */
void plan_models(const struct run *run, const struct run_trial *trial, struct strlist *models);
/* The most that one try of a trial can cost. */
double plan_worst_usd(const struct run *run, const struct run_trial *trial);

#endif
