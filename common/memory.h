/* Allocation and scope-bound cleanup. Inputs are bounded, so a failed allocation aborts. */
#ifndef LABRUN_MEMORY_H
#define LABRUN_MEMORY_H

#include <stdarg.h>
#include <stddef.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/error.h"

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define NEVER_NULL __attribute__((returns_nonnull, warn_unused_result))

void *xcalloc(size_t count, size_t size) NEVER_NULL;
void *xreallocarray(void *old, size_t count, size_t size) NEVER_NULL;
char *xstrdup(const char *text) NEVER_NULL;
char *xstrndup(const char *text, size_t len) NEVER_NULL;
char *xasprintf(const char *fmt, ...) PRINTF_LIKE(1, 2) NEVER_NULL;
char *xvasprintf(const char *fmt, va_list args) PRINTF_LIKE(1, 0) NEVER_NULL;

static inline void
free_pointer(void *pointer)
{
	free(*(void **)pointer);
}

/* Closes *fd if it is open, and sets it to -1. */
static inline void
close_fd(int *fd)
{
	if (*fd >= 0)
		close(*fd);
	*fd = -1;
}

static inline void *
steal_pointer(void *pointer)
{
	void *value = *(void **)pointer;

	*(void **)pointer = NULL;
	return value;
}

static inline int
steal_fd(int *fd)
{
	int value = *fd;

	*fd = -1;
	return value;
}

#define CLEANUP(function) __attribute__((cleanup(function)))
#define cleanup_free CLEANUP(free_pointer)
#define cleanup_close CLEANUP(close_fd)
/* Takes a pointer out of a cleanup variable, to return or keep it. */
#define steal(variable) ((__typeof__(variable))steal_pointer(&(variable)))

#endif
