/* Bytes that are kept for later: in memory while they are few, then in a file with no name. */
#ifndef LABRUN_RELAY_SPOOL_H
#define LABRUN_RELAY_SPOOL_H

#include "common/buf.h"

/* Start with { .folder = F, .fd = -1 }. */
struct spool {
	const char *folder;
	int fd;
	size_t stored; /* in the file, which comes before the tail */
	struct buf tail;
};

/* What the disk does not take stays in memory. */
void spool_add(struct spool *spool, const char *bytes, size_t len);
/* Appends all the bytes. */
int spool_read(const struct spool *spool, struct buf *out, struct error *err);
void spool_free(struct spool *spool);

#endif
