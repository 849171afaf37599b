#include "runner/doctor/strays.h"

#include <ctype.h>
#include <string.h>
#include <time.h>

#include "common/fs.h"
#include "common/paths.h"
#include "common/text.h"

#define SUFFIX ".tmp"
#define NONCE_DIGITS_MIN 8
#define AGE_MIN_S ((time_t)6 * 3600)
#define DEPTH_MAX 3

/* Each draft's name ends with a random number and the suffix. */
static bool
is_draft(const char *name)
{
	size_t digits = 0;

	if (!text_ends(name, SUFFIX))
		return false;
	for (size_t at = strlen(name) - strlen(SUFFIX); at && isxdigit((unsigned char)name[at - 1]);
	     at--)
		digits++;
	return digits >= NONCE_DIGITS_MIN;
}

static bool
is_unfinished_image(const char *relative)
{
	return text_starts(relative, "images/") && text_ends(relative, ".new");
}

static int
visit(const struct fs_entry *entry, void *paths, struct error *err)
{
	size_t depth = 0;

	(void)err;
	if (is_draft(path_name(entry->path)) || is_unfinished_image(entry->relative)) {
		if (time(NULL) - entry->stat.st_mtime > AGE_MIN_S)
			strlist_add(paths, entry->path);
		return FS_WALK_SKIP;
	}
	for (const char *at = entry->relative; *at; at++)
		depth += *at == '/';
	/* A backend's folder is its own to tidy. */
	return depth >= DEPTH_MAX || text_equal(entry->relative, "backends") ? FS_WALK_SKIP : 0;
}

int
strays_find(struct strlist *paths, struct error *err)
{
	cleanup_free char *cache = paths_cache("", err);
	cleanup_free char *state = cache ? paths_state("", err) : NULL;

	if (!state || fs_walk(cache, visit, paths, err) < 0)
		return -1;
	return fs_walk(state, visit, paths, err);
}
