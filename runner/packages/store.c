#include "runner/packages/store.h"

#include <stdio.h>
#include <string.h>

#include "common/fs.h"
#include "common/log.h"
#include "common/paths.h"
#include "common/text.h"

char *
store_path(const char *shelf, const char *sha256, struct error *err)
{
	if (!sha256_is_hex(sha256)) {
		error_set(err, "\"%s\" is not a SHA-256", sha256 ? sha256 : "");
		return NULL;
	}

	cleanup_free char *folder = paths_cache(shelf, err);
	return folder ? path_join(folder, sha256) : NULL;
}

bool
store_has(const char *shelf, const char *sha256)
{
	struct error ignored;
	cleanup_free char *path = store_path(shelf, sha256, &ignored);
	char actual[SHA256_HEX];

	if (!path || sha256_file(path, actual, NULL, &ignored) < 0)
		return false;
	if (text_equal(actual, sha256))
		return true;
	log_warn("%s was damaged, and has been removed", path);
	unlink(path);
	return false;
}

int
store_adopt(const char *shelf, const char *path, const char *sha256, struct error *err)
{
	cleanup_free char *target = store_path(shelf, sha256, err);

	if (!target)
		return -1;
	/* Another process may be burning its copy, which must then stay the same file. */
	if (link(path, target) == 0 || store_has(shelf, sha256))
		return fs_remove(path, err);
	return rename(path, target) < 0 ? error_errno(err, "%s", target) : 0;
}

char *
store_text(const char *text, struct error *err)
{
	char sha256[SHA256_HEX];

	sha256_bytes(text, strlen(text), sha256);
	cleanup_free char *path = store_path(STORE_DEBIAN, sha256, err);
	cleanup_free char *folder = path ? path_parent(path) : NULL;
	cleanup_free char *lock_path = path ? xasprintf("%s.lock", folder) : NULL;
	cleanup_close int lock = path ? fs_lock(lock_path, 0, err) : -1;

	if (lock < 0 || (!store_has(STORE_DEBIAN, sha256) &&
			 fs_replace(path, text, strlen(text), 0644, err) < 0))
		return NULL;
	return steal(path);
}
