/*
 * Where QEMU's files are: a folder here for the embedded driver, or a daemon's storage pool. Each
 * is one flat set of names. A VM's files start with its id and a dot.
 */
#ifndef LABRUN_LIBVIRT_STORE_H
#define LABRUN_LIBVIRT_STORE_H

#include "backends/libvirt/embedded.h"
#include "common/strlist.h"

struct store {
	char *folder; /* as QEMU sees it */
	struct account account;
	virStoragePoolPtr pool;

	/* Stores a file for QEMU to read, unless it is there. */
	int (*put)(struct store *store, const char *name, const struct labrun_file *file,
		   struct labrun_call *call);
	/* Makes a qcow2 disk: over a stored image, or else blank and of this size. */
	int (*create)(struct store *store, const char *name, const char *image, uint32_t size_mb,
		      struct labrun_call *call);
	/* Drops what a stopped disk has had written since its snapshot. May be NULL. */
	int (*rewind)(struct store *store, const char *name, const char *snapshot,
		      struct labrun_call *call);
	int (*list)(struct store *store, struct strlist *names, struct labrun_call *call);
	/* What is missing counts as removed. */
	int (*remove)(struct store *store, const char *name, struct labrun_call *call);
};

int store_open_folder(struct store *store, const char *cache_dir, struct labrun_call *call);
int store_open_pool(struct store *store, virConnectPtr connection, const char *name,
		    struct labrun_call *call);

#endif
