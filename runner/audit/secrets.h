/* The files that an experiment hides, as fingerprints. */
#ifndef LABRUN_RUNNER_SECRETS_H
#define LABRUN_RUNNER_SECRETS_H

#include "runner/audit/fingerprint.h"
#include "runner/experiment/experiment.h"

struct secret_file {
	char *name;           /* as the user knows it: "two-sum: solution/solution.py" */
	struct prints prints; /* a sample of what the file alone should hold */
	size_t enough;        /* a text that holds this many of them is a copy */
};

/* Start with { 0 }. */
struct secrets {
	struct secret_file *items;
	size_t count;
	size_t room;
};

/* Adds an experiment's hidden files. Adds a finding if its workspace starts out solved. */
int secrets_add(struct secrets *secrets, const struct experiment *experiment,
		struct strlist *findings, struct error *err);
void secrets_free(struct secrets *secrets);
/* Whether allow_leaks names a file, given as in "workspace/tests/test_easy.py". */
bool leak_is_allowed(const struct experiment *experiment, const char *path);

#endif
