/* What doctor prints: a line for each check, and below a failed one, what to do. */
#ifndef LABRUN_RUNNER_FINDINGS_H
#define LABRUN_RUNNER_FINDINGS_H

#include <stddef.h>

struct findings {
	size_t failed;
};

/* A labrun_finding_fn whose context is a struct findings. advice is NULL for a check that passed.
 */
void findings_add(void *findings, const char *subject, const char *advice);
/* Something that limits what can be run, and is no fault. */
void findings_note(const char *subject, const char *advice);

#endif
