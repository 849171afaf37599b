/*
 * Removes a key from what a provider sends, even across pieces. An agent can have a provider repeat
 * guesses, so what is removed never depends on a further character of a guess being right.
 */
#ifndef LABRUN_RELAY_REDACT_H
#define LABRUN_RELAY_REDACT_H

#include "common/buf.h"

#define REDACTED "[key removed]"

/* Set the first two, and zero the rest. */
struct redactor {
	const char *key; /* NULL removes nothing */
	bool strict;     /* for an error: also remove whatever looks like any masked key */
	struct buf held; /* the last word so far, which may go on in the next piece */
	bool in_word;    /* whether what was passed on ends with a letter or digit */
	char last;
};

void redact_feed(struct redactor *redactor, const char *bytes, size_t len, struct buf *out);
/* Passes on what is held, and frees it. */
void redact_end(struct redactor *redactor, struct buf *out);
/* Strictly, on a whole string. The caller frees the result. */
char *redact_text(const char *key, const char *text) NEVER_NULL;

#endif
