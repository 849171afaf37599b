/* A growing byte buffer with an optional bound. */
#ifndef LABRUN_BUF_H
#define LABRUN_BUF_H

#include <stdbool.h>
#include <stddef.h>

#include "common/memory.h"

/* Start with { 0 } or { .limit = N }. Once anything was added, data ends with an uncounted NUL. */
struct buf {
	char *data;
	size_t len;
	size_t room;
	size_t limit;  /* the most it holds; 0 for no bound */
	bool overflow; /* bytes past the limit were dropped */
};

/* Each appends what fits, and returns false if that was not everything. */
bool buf_add(struct buf *buf, const void *data, size_t len);
bool buf_add_str(struct buf *buf, const char *text);
bool buf_add_char(struct buf *buf, char c);
bool buf_printf(struct buf *buf, const char *fmt, ...) PRINTF_LIKE(2, 3);

/* The content as a string; never NULL. */
const char *buf_str(const struct buf *buf);
/* Removes the first len bytes. */
void buf_drop(struct buf *buf, size_t len);
/* Keeps the first len bytes, and clears the overflow mark. */
void buf_truncate(struct buf *buf, size_t len);
/* Gives the content to the caller, who frees it, and leaves the buffer empty. */
char *buf_take(struct buf *buf) NEVER_NULL;
/* Frees the content. The buffer keeps its limit and can be used again. */
void buf_free(struct buf *buf);

#define cleanup_buf CLEANUP(buf_free)

#endif
