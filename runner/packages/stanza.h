/* Debian's control format: stanzas of "Name: value" lines, with blank lines between them. */
#ifndef LABRUN_RUNNER_PACKAGES_STANZA_H
#define LABRUN_RUNNER_PACKAGES_STANZA_H

#include "common/buf.h"

#define STANZA_MAX (4 << 20)

/* Gets one stanza, whose every line ends with a newline. Returns 0 to go on, or -1. */
typedef int stanza_visitor(const char *stanza, void *context, struct error *err);

/* Splits a stream of any length. Start with the first two members set. */
struct stanza_reader {
	stanza_visitor *visit;
	void *context;
	struct buf text;
	size_t line_start;
};

int stanza_feed(struct stanza_reader *reader, const char *data, size_t len, struct error *err);
/* Visits the last stanza. */
int stanza_finish(struct stanza_reader *reader, struct error *err);
void stanza_reader_free(struct stanza_reader *reader);

/* A field's value with its continuation lines, trimmed, for the caller to free; or NULL. */
char *stanza_field(const char *stanza, const char *name);
/* Appends those fields whose names are in the vector. */
void stanza_select(const char *stanza, const char *const *names, struct buf *out);

/* Visits the stanzas of a file: plain, xz or gzip. */
int stanza_read_file(const char *path, stanza_visitor *visit, void *context, struct error *err);

#endif
