#include "common/strlist.h"

#include <string.h>

#include "common/buf.h"

static void
append(struct strlist *list, char *owned)
{
	if (list->count + 2 > list->room) {
		list->room = list->room ? 2 * list->room : 8;
		list->items = xreallocarray(list->items, list->room, sizeof(*list->items));
	}
	list->items[list->count++] = owned;
	list->items[list->count] = NULL;
}

void
strlist_add(struct strlist *list, const char *text)
{
	append(list, xstrdup(text));
}

void
strlist_addf(struct strlist *list, const char *fmt, ...)
{
	va_list args;

	va_start(args, fmt);
	append(list, xvasprintf(fmt, args));
	va_end(args);
}

void
strlist_add_all(struct strlist *list, const char *const *texts)
{
	for (; texts && *texts; texts++)
		strlist_add(list, *texts);
}

const char *const *
strlist_vector(const struct strlist *list)
{
	static const char *const empty[] = { NULL };

	return list->items ? (const char *const *)list->items : empty;
}

bool
strlist_has(const struct strlist *list, const char *text)
{
	for (size_t i = 0; i < list->count; i++)
		if (strcmp(list->items[i], text) == 0)
			return true;
	return false;
}

static int
compare(const void *a, const void *b)
{
	return strcmp(*(char *const *)a, *(char *const *)b);
}

void
strlist_sort(struct strlist *list)
{
	if (!list->count)
		return;
	qsort(list->items, list->count, sizeof(*list->items), compare);
	size_t kept = 1;
	for (size_t i = 1; i < list->count; i++) {
		if (strcmp(list->items[i], list->items[kept - 1]) == 0)
			free(list->items[i]);
		else
			list->items[kept++] = list->items[i];
	}
	list->count = kept;
	list->items[kept] = NULL;
}

char *
strlist_join(const struct strlist *list, const char *separator)
{
	struct buf joined = { 0 };

	for (size_t i = 0; i < list->count; i++)
		buf_printf(&joined, "%s%s", i ? separator : "", list->items[i]);
	return buf_take(&joined);
}

void
strlist_free(struct strlist *list)
{
	for (size_t i = 0; i < list->count; i++)
		free(list->items[i]);
	free(list->items);
	*list = (struct strlist){ 0 };
}
