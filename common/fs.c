#include "common/fs.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>

#include "common/cancel.h"
#include "common/encode.h"
#include "common/text.h"

char *
path_join(const char *folder, const char *name)
{
	return xasprintf("%s%s%s", folder, !*folder || text_ends(folder, "/") ? "" : "/", name);
}

char *
path_parent(const char *path)
{
	size_t len = strlen(path);

	while (len > 1 && path[len - 1] == '/')
		len--;
	while (len && path[len - 1] != '/')
		len--;
	while (len > 1 && path[len - 1] == '/')
		len--;
	return len ? xstrndup(path, len) : xstrdup(".");
}

const char *
path_name(const char *path)
{
	const char *slash = strrchr(path, '/');

	return slash ? slash + 1 : path;
}

bool
path_is_inside(const char *path)
{
	for (;; path++) {
		size_t len = strcspn(path, "/");

		if (len <= 2 && strncmp(path, "..", len) == 0)
			return false;
		path += len;
		if (!*path)
			return true;
	}
}

bool
fs_exists(const char *path)
{
	return access(path, F_OK) == 0;
}

bool
fs_is_file(const char *path)
{
	struct stat info;

	return stat(path, &info) == 0 && S_ISREG(info.st_mode);
}

bool
fs_is_folder(const char *path)
{
	struct stat info;

	return stat(path, &info) == 0 && S_ISDIR(info.st_mode);
}

static ssize_t
read_some(int fd, char *block, size_t size)
{
	ssize_t got;

	do
		got = read(fd, block, size);
	while (got < 0 && errno == EINTR);
	return got;
}

int
fs_read(const char *path, size_t limit, struct buf *out, struct error *err)
{
	/* Opening a FIFO that has no writer must not hang; reading one that has may wait. */
	cleanup_close int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	char block[65536];
	size_t total = 0;
	ssize_t got;

	if (fd < 0 || fcntl(fd, F_SETFL, 0) < 0)
		return error_errno(err, "%s", path);
	while ((got = read_some(fd, block, sizeof(block))) > 0) {
		total += (size_t)got;
		if (total > limit || !buf_add(out, block, (size_t)got))
			return error_input(err, "%s: larger than the limit of %zu bytes", path,
					   limit);
	}
	return got < 0 ? error_errno(err, "%s", path) : 0;
}

int
fs_write_all(int fd, const void *data, size_t len, struct error *err)
{
	for (size_t done = 0; done < len;) {
		ssize_t wrote = write(fd, (const char *)data + done, len - done);

		if (wrote < 0 && errno != EINTR)
			return error_errno(err, "write");
		if (wrote > 0)
			done += (size_t)wrote;
	}
	return 0;
}

static int
create(const char *path, int how, mode_t mode, struct error *err)
{
	int fd = open(path, O_WRONLY | O_CREAT | how | O_NOFOLLOW | O_CLOEXEC, mode);

	return fd < 0 ? error_errno(err, "%s", path) : fd;
}

static int
write_file(const char *path, int how, mode_t mode, const void *data, size_t len, struct error *err)
{
	cleanup_close int fd = create(path, how, mode, err);

	if (fd < 0)
		return -1;
	if (fs_write_all(fd, data, len, err) < 0)
		return error_wrap(err, "%s", path);
	return close(steal_fd(&fd)) < 0 ? error_errno(err, "%s", path) : 0;
}

int
fs_write(const char *path, const void *data, size_t len, mode_t mode, struct error *err)
{
	return write_file(path, O_TRUNC, mode, data, len, err);
}

int
fs_append(const char *path, const void *data, size_t len, struct error *err)
{
	return write_file(path, O_APPEND, 0644, data, len, err);
}

int
fs_replace(const char *path, const void *data, size_t len, mode_t mode, struct error *err)
{
	char nonce[13];

	hex_random(nonce, sizeof(nonce));
	cleanup_free char *draft = xasprintf("%s.%s.tmp", path, nonce);
	cleanup_close int fd = create(draft, O_TRUNC, mode, err);
	if (fd < 0)
		return -1;
	if (fs_write_all(fd, data, len, err) < 0 || fsync(fd) < 0 || rename(draft, path) < 0) {
		error_errno(err, "write %s", path);
		unlink(draft);
		return -1;
	}
	return 0;
}

int
fs_copy(const char *from, const char *to, mode_t mode, struct error *err)
{
	cleanup_close int source = open(from, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	char block[65536];
	ssize_t got;

	if (source < 0)
		return error_errno(err, "%s", from);
	cleanup_close int target = create(to, O_TRUNC, mode, err);
	if (target < 0)
		return -1;
	while ((got = read_some(source, block, sizeof(block))) > 0)
		if (fs_write_all(target, block, (size_t)got, err) < 0)
			return error_wrap(err, "%s", to);
	if (got < 0)
		return error_errno(err, "%s", from);
	return close(steal_fd(&target)) < 0 ? error_errno(err, "%s", to) : 0;
}

char *
fs_read_link(const char *path)
{
	char target[PATH_MAX];
	ssize_t len = readlink(path, target, sizeof(target));

	return len < 0 ? NULL : xstrndup(target, (size_t)len);
}

int
fs_make_folder(const char *path, mode_t mode, struct error *err)
{
	if (fs_is_folder(path) || mkdir(path, mode) == 0)
		return 0;
	if (errno == ENOENT && *path) {
		if (fs_make_parent(path, mode, err) < 0)
			return -1;
		if (mkdir(path, mode) == 0)
			return 0;
	}
	if (errno == EEXIST && fs_is_folder(path))
		return 0;
	return error_errno(err, "make the folder %s", path);
}

int
fs_make_parent(const char *path, mode_t mode, struct error *err)
{
	cleanup_free char *parent = path_parent(path);

	return fs_make_folder(parent, mode, err);
}

/* Takes over the descriptor. */
static int
list_fd(int fd, struct strlist *names)
{
	DIR *folder = fd < 0 ? NULL : fdopendir(fd);
	const struct dirent *entry;

	if (!folder) {
		close_fd(&fd);
		return -1;
	}
	while (errno = 0, (entry = readdir(folder)))
		if (path_is_inside(entry->d_name))
			strlist_add(names, entry->d_name);
	int fault = errno;
	closedir(folder);
	strlist_sort(names);
	errno = fault;
	return fault ? -1 : 0;
}

int
fs_list(const char *folder, struct strlist *names, struct error *err)
{
	if (list_fd(open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC), names) < 0)
		return error_errno(err, "%s", folder);
	return 0;
}

/* Works by descriptor, as a tree can be deeper than a path can be long. */
static int
remove_at(int parent, const char *name)
{
	struct stat info;

	if (fstatat(parent, name, &info, AT_SYMLINK_NOFOLLOW) < 0)
		return errno == ENOENT ? 0 : -1;
	if (S_ISDIR(info.st_mode)) {
		/* Another user's folder cannot be changed, but may be open to us all the same. */
		if ((info.st_mode & S_IRWXU) != S_IRWXU && fchmodat(parent, name, S_IRWXU, 0) < 0 &&
		    errno != EPERM)
			return errno == ENOENT ? 0 : -1;

		cleanup_close int fd =
			openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
		cleanup_strlist struct strlist names = { 0 };

		if (fd < 0 || list_fd(fcntl(fd, F_DUPFD_CLOEXEC, 0), &names) < 0)
			return errno == ENOENT ? 0 : -1;
		for (size_t i = 0; i < names.count; i++)
			if (remove_at(fd, names.items[i]) < 0)
				return -1;
	}
	if (unlinkat(parent, name, S_ISDIR(info.st_mode) ? AT_REMOVEDIR : 0) < 0)
		return errno == ENOENT ? 0 : -1;
	return 0;
}

int
fs_remove(const char *path, struct error *err)
{
	return remove_at(AT_FDCWD, path) < 0 ? error_errno(err, "remove %s", path) : 0;
}

struct walk {
	fs_visitor *visit;
	void *context;
};

static int
walk_folder(const struct walk *walk, const char *folder, const char *prefix, int depth,
	    struct error *err)
{
	cleanup_strlist struct strlist names = { 0 };

	if (depth > FS_WALK_DEPTH)
		return error_input(err, "%s: more than %d folders deep", folder, FS_WALK_DEPTH);
	if (fs_list(folder, &names, err) < 0)
		return -1;
	for (size_t i = 0; i < names.count; i++) {
		cleanup_free char *path = path_join(folder, names.items[i]);
		cleanup_free char *relative = path_join(prefix, names.items[i]);
		struct fs_entry entry = { .path = path, .relative = relative };

		if (lstat(path, &entry.stat) < 0) {
			if (errno == ENOENT)
				continue;
			return error_errno(err, "%s", path);
		}
		int result = walk->visit(&entry, walk->context, err);
		if (result == 0 && S_ISDIR(entry.stat.st_mode))
			result = walk_folder(walk, path, relative, depth + 1, err);
		if (result < 0)
			return -1;
	}
	return 0;
}

int
fs_walk(const char *root, fs_visitor *visit, void *context, struct error *err)
{
	return walk_folder(&(struct walk){ visit, context }, root, "", 0, err);
}

static bool
still_named(int fd, const char *path)
{
	struct stat held;
	struct stat named;

	return fstat(fd, &held) == 0 && stat(path, &named) == 0 && held.st_ino == named.st_ino &&
	       held.st_dev == named.st_dev;
}

int
fs_lock(const char *path, int flags, struct error *err)
{
	int operation = (flags & FS_LOCK_SHARED ? LOCK_SH : LOCK_EX) | LOCK_NB;

	for (;;) {
		cleanup_close int fd = open(path, O_RDONLY | O_CREAT | O_CLOEXEC, 0600);

		if (fd < 0)
			return error_errno(err, "%s", path);
		if (flock(fd, operation) == 0) {
			if (still_named(fd, path))
				return steal_fd(&fd);
		} else if (errno != EWOULDBLOCK) {
			return error_errno(err, "lock %s", path);
		} else if (flags & FS_LOCK_TRY) {
			return FS_LOCK_BUSY;
		} else if (cancel_sleep(20, err) < 0) {
			return -1;
		}
	}
}
