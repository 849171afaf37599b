/* A list of owned strings, usable as an argument vector. */
#ifndef LABRUN_STRLIST_H
#define LABRUN_STRLIST_H

#include <stdbool.h>

#include "common/memory.h"

/* Start with { 0 }. Once anything was added, items[count] is NULL. */
struct strlist {
	char **items;
	size_t count;
	size_t room;
};

void strlist_add(struct strlist *list, const char *text);
void strlist_addf(struct strlist *list, const char *fmt, ...) PRINTF_LIKE(2, 3);
/* Adds each string of a NULL-terminated vector, which may itself be NULL. */
void strlist_add_all(struct strlist *list, const char *const *texts);
/* The items as a NULL-terminated vector; never NULL. */
const char *const *strlist_vector(const struct strlist *list);
bool strlist_has(const struct strlist *list, const char *text);
/* Sorts by bytes and removes repeats. */
void strlist_sort(struct strlist *list);
/* The caller frees the result. */
char *strlist_join(const struct strlist *list, const char *separator) NEVER_NULL;
void strlist_free(struct strlist *list);

#define cleanup_strlist CLEANUP(strlist_free)
/* A NULL-terminated vector, written in place. */
#define STRINGS(...) ((const char *const[]){ __VA_ARGS__, NULL })

#endif
