/* Whether a call fits under its caps, and with what output limit. */
#ifndef LABRUN_RELAY_BUDGET_H
#define LABRUN_RELAY_BUDGET_H

#include "relay/inspect.h"

#define NO_CAP INT64_MAX

enum cap {
	CAP_CALLS,
	CAP_TOKENS,
	CAP_USD,
	CAP_RUN,
	CAP_DAY,
	CAP_NONE,
};

/* "calls", "tokens", "usd", "run" or "day"; NULL for CAP_NONE. */
const char *cap_name(enum cap cap);

struct room {
	int64_t limit;
	int64_t spent; /* for good */
	int64_t held;  /* by calls in flight */
};

struct plan {
	enum {
		PLAN_GO,
		PLAN_WAIT,
		PLAN_REFUSE
	} verdict;
	enum cap cap;   /* the one that refuses the call, holds it up, or lowers its output */
	int64_t output; /* the limit to send */
	int64_t tokens; /* to reserve; for a refusal, the least that the call would need */
	int64_t pico;
};

/*
 * The output is lowered only for what was spent. What others hold makes a call wait instead, so
 * that an answer's length does not depend on what else is running.
 */
struct plan budget_plan(const struct demand *demand, const struct model *model,
			const struct room rooms[CAP_NONE]);
/* Tells the agent why a call was refused. The caller frees the result. */
char *budget_explain(const struct plan *plan, const struct room rooms[CAP_NONE]) NEVER_NULL;

#endif
