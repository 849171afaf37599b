/* Files and folders. Errors name the path. The caller frees each returned string. */
#ifndef LABRUN_FS_H
#define LABRUN_FS_H

#include <sys/stat.h>

#include "common/buf.h"
#include "common/strlist.h"

char *path_join(const char *folder, const char *name) NEVER_NULL;
/* The folder that holds the path: "." if it names none. */
char *path_parent(const char *path) NEVER_NULL;
/* The last part of a path with no final slash; points into it. */
const char *path_name(const char *path);
/* Whether a relative path stays below its start: no part is empty, "." or "..". */
bool path_is_inside(const char *path);

/* These three follow links. */
bool fs_exists(const char *path);
bool fs_is_file(const char *path);
bool fs_is_folder(const char *path);

/* Appends a whole file or pipe. One of more than limit bytes is an ERROR_INPUT. */
int fs_read(const char *path, size_t limit, struct buf *out, struct error *err);
int fs_write_all(int fd, const void *data, size_t len, struct error *err);
/* Creates or truncates a file. It does not follow a link in the last part. */
int fs_write(const char *path, const void *data, size_t len, mode_t mode, struct error *err);
/* Adds to the end of a file, which it creates if need be. */
int fs_append(const char *path, const void *data, size_t len, struct error *err);
/* Replaces a file in one step: after a crash it is the old one or the new one. */
int fs_replace(const char *path, const void *data, size_t len, mode_t mode, struct error *err);
/* Copies the bytes of one file, as fs_write would write them. */
int fs_copy(const char *from, const char *to, mode_t mode, struct error *err);
/* What a symbolic link holds, or NULL with errno set. */
char *fs_read_link(const char *path);

/* Each makes missing folders on the way: to the path itself, or to its parent. */
int fs_make_folder(const char *path, mode_t mode, struct error *err);
int fs_make_parent(const char *path, mode_t mode, struct error *err);
/* Adds the names in a folder, sorted, to an empty list. */
int fs_list(const char *folder, struct strlist *names, struct error *err);
/* Removes a file or a whole tree, never through a link. What is missing counts as removed. */
int fs_remove(const char *path, struct error *err);

#define FS_WALK_DEPTH 128
#define FS_WALK_SKIP 1

struct fs_entry {
	const char *path;     /* the root, joined with relative */
	const char *relative; /* below the root */
	struct stat stat;     /* of the entry itself, not of what it links to */
};

/* Returns 0 to go on, FS_WALK_SKIP to leave out a folder's content, or -1. */
typedef int fs_visitor(const struct fs_entry *entry, void *context, struct error *err);

/* Visits all below a folder in sorted order, each folder before its content. Follows no link. */
int fs_walk(const char *root, fs_visitor *visit, void *context, struct error *err);

enum {
	FS_LOCK_SHARED = 1,
	FS_LOCK_TRY = 2,
	FS_LOCK_BUSY = -2,
};

/*
 * Locks a file, which it creates if need be, against other processes and other threads. Returns
 * a descriptor to close for the unlock, FS_LOCK_BUSY under FS_LOCK_TRY, or -1. The wait can be
 * cancelled. The holder may remove the file.
 */
int fs_lock(const char *path, int flags, struct error *err);

#endif
