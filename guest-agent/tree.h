/* Copying folders. */
#ifndef LABRUN_GUEST_TREE_H
#define LABRUN_GUEST_TREE_H

#include <sys/types.h>

#include "common/error.h"

/*
 * Lays a folder's files, folders and links over another folder, which it makes if need be, and
 * gives them to this user. A source that does not exist counts as empty.
 */
int tree_copy(const char *from, const char *to, uid_t owner, struct error *err);
/* Makes a folder, and those on the way, and gives it this owner and mode. */
int tree_make_folder(const char *path, uid_t owner, mode_t mode, struct error *err);

#endif
