#include "guest-agent/tree.h"

#include "common/fs.h"

struct copy {
	const char *to;
	uid_t owner;
};

static int
copy_entry(const struct fs_entry *entry, void *context, struct error *err)
{
	const struct copy *copy = context;
	cleanup_free char *path = path_join(copy->to, entry->relative);
	mode_t mode = entry->stat.st_mode;
	struct stat old;

	if (lstat(path, &old) == 0 && !(S_ISDIR(old.st_mode) && S_ISDIR(mode)) &&
	    fs_remove(path, err) < 0)
		return -1;
	if (S_ISLNK(mode)) {
		cleanup_free char *text = fs_read_link(entry->path);

		if (!text || symlink(text, path) < 0)
			return error_errno(err, "%s", path);
	} else if (S_ISDIR(mode)) {
		if (fs_make_folder(path, 0755, err) < 0)
			return -1;
	} else if (!S_ISREG(mode)) {
		return 0;
	} else if (fs_copy(entry->path, path, mode & S_IXUSR ? 0755 : 0644, err) < 0) {
		return -1;
	}
	if (copy->owner && lchown(path, copy->owner, copy->owner) < 0)
		return error_errno(err, "%s", path);
	return 0;
}

int
tree_copy(const char *from, const char *to, uid_t owner, struct error *err)
{
	if (fs_make_folder(to, 0755, err) < 0)
		return -1;
	return fs_is_folder(from) ? fs_walk(from, copy_entry, &(struct copy){ to, owner }, err) : 0;
}

int
tree_make_folder(const char *path, uid_t owner, mode_t mode, struct error *err)
{
	if (fs_make_folder(path, 0755, err) < 0)
		return -1;
	if (chown(path, owner, owner) < 0 || chmod(path, mode) < 0)
		return error_errno(err, "%s", path);
	return 0;
}
