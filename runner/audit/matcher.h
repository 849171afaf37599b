/* Finds hidden files again in a series of texts, in one pass over each. */
#ifndef LABRUN_RUNNER_MATCHER_H
#define LABRUN_RUNNER_MATCHER_H

#include "runner/audit/secrets.h"

struct matcher;

/* Borrows the secrets and the list. Each secret is reported once, for the first text with it. */
struct matcher *matcher_new(const struct secret_file *secrets, size_t count,
			    struct strlist *findings) NEVER_NULL;
/* Takes the next piece of the present text. */
void matcher_feed(struct matcher *matcher, const char *data, size_t len);
/* Ends the present text, and names it. */
void matcher_end(struct matcher *matcher, const char *place, ...) PRINTF_LIKE(2, 3);
void matcher_free(struct matcher **matcher);

#endif
