#include "relay/presence.h"

#include <string.h>

#include "common/encode.h"
#include "common/fs.h"
#include "common/paths.h"
#include "common/text.h"

/* The caller holds the relay's lock. */
static void
remove_traces(const struct presence *presence, const char *id)
{
	cleanup_free char *folder = path_join(presence->root, id);
	cleanup_free char *lock = xasprintf("%s.lock", folder);
	struct error ignored;

	if (fs_remove(folder, &ignored) == 0)
		unlink(lock);
}

bool
presence_is_alive(const struct presence *presence, const char *id)
{
	cleanup_free char *path = xasprintf("%s/%s.lock", presence->root, id);
	struct error ignored;

	if (text_equal(id, presence->id))
		return true;
	if (!*id || id[strspn(id, "0123456789abcdef")] || !fs_exists(path))
		return false;

	cleanup_close int lock = fs_lock(path, FS_LOCK_TRY, &ignored);
	if (lock >= 0)
		remove_traces(presence, id);
	return lock < 0;
}

int
presence_begin(struct presence *presence, struct error *err)
{
	cleanup_strlist struct strlist names = { 0 };

	*presence = (struct presence){ .root = paths_state("relays", err), .lock = -1 };
	if (!presence->root || fs_list(presence->root, &names, err) < 0)
		return -1;
	for (size_t i = 0; i < names.count; i++) {
		if (!text_ends(names.items[i], ".lock"))
			continue;
		*strrchr(names.items[i], '.') = '\0';
		presence_is_alive(presence, names.items[i]);
	}

	hex_random(presence->id, sizeof(presence->id));
	presence->folder = path_join(presence->root, presence->id);
	cleanup_free char *lock = xasprintf("%s.lock", presence->folder);
	presence->lock = fs_lock(lock, 0, err);
	return presence->lock < 0 ? -1 : fs_make_folder(presence->folder, 0700, err);
}

void
presence_end(struct presence *presence)
{
	if (presence->root && presence->lock >= 0) {
		remove_traces(presence, presence->id);
		close_fd(&presence->lock);
	}
	free(steal(presence->root));
	free(steal(presence->folder));
}
