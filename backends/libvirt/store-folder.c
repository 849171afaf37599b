/* The embedded driver's store: a folder on this machine. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "backends/libvirt/store.h"
#include "common/clock.h"
#include "common/fs.h"
#include "common/process.h"
#include "common/sha256.h"

#define CACHE_LINK "cache"
#define STORE_NAME "store-1"

static bool
is_stored(const char *path, const struct stat *source)
{
	struct stat stored;

	return stat(path, &stored) == 0 && stored.st_size == source->st_size &&
	       stored.st_mtim.tv_sec == source->st_mtim.tv_sec &&
	       stored.st_mtim.tv_nsec == source->st_mtim.tv_nsec;
}

/* The copy gets its source's time, by which is_stored knows that it is whole and unchanged. */
static int
copy_in(const char *from, const struct stat *source, const char *path, struct error *err)
{
	cleanup_free char *draft = xasprintf("%s.part", path);
	cleanup_close int lock = fs_lock(draft, 0, err);
	const struct timespec times[2] = { source->st_atim, source->st_mtim };
	int result = 0;

	if (lock < 0)
		return -1;
	if (!is_stored(path, source)) {
		result = fs_copy(from, draft, 0644, err);
		if (result == 0 && (fchmod(lock, 0644) < 0 || futimens(lock, times) < 0 ||
				    rename(draft, path) < 0))
			result = error_errno(err, "%s", path);
		else if (result == 0)
			return 0;
	}
	unlink(draft);
	return result;
}

static int
put(struct store *store, const char *name, const struct labrun_file *file, struct labrun_call *call)
{
	cleanup_free char *path = path_join(store->folder, name);
	struct stat source;
	struct error err;

	if (stat(file->path, &source) < 0)
		return call_fail(call, LABRUN_NOT_DONE, "%s: %s", file->path, strerror(errno));
	if (is_stored(path, &source))
		return 0;

	bool readable = store->account.uid == geteuid() || (source.st_mode & S_IROTH);
	if (readable && linkat(AT_FDCWD, file->path, AT_FDCWD, path, AT_SYMLINK_FOLLOW) == 0)
		return 0;
	return copy_in(file->path, &source, path, &err) < 0 ? call_fail_error(call, &err) : 0;
}

static int
run(const char *const *argv, struct labrun_call *call)
{
	const struct process process = { .argv = argv,
					 .own_group = true,
					 .timeout_ms = call->deadline_ms - clock_ms() };
	struct error err;

	if (call_check(call) < 0)
		return -1;
	return process_check(&process, &err) < 0 ? call_fail_error(call, &err) : 0;
}

static int
create(struct store *store, const char *name, const char *image, uint32_t size_mb,
       struct labrun_call *call)
{
	cleanup_free char *path = path_join(store->folder, name);
	cleanup_free char *size = xasprintf("%uM", size_mb);

	if (run(image ? STRINGS("qemu-img", "create", "-fqcow2", "-Fqcow2", "-b", image, path)
		      : STRINGS("qemu-img", "create", "-fqcow2", path, size),
		call) < 0)
		return -1;
	if (chmod(path, 0600) < 0 || chown(path, store->account.uid, (gid_t)-1) < 0)
		return call_fail(call, LABRUN_NOT_DONE, "%s: %s", path, strerror(errno));
	return 0;
}

static int
rewind_disk(struct store *store, const char *name, const char *snapshot, struct labrun_call *call)
{
	cleanup_free char *path = path_join(store->folder, name);

	/* QEMU never syncs these disks. This does, so a parked VM survives a loss of power. */
	return run(STRINGS("qemu-img", "snapshot", "-a", snapshot, path), call);
}

static int
list(struct store *store, struct strlist *names, struct labrun_call *call)
{
	struct error err;

	return fs_list(store->folder, names, &err) < 0 ? call_fail_error(call, &err) : 0;
}

static int
remove_file(struct store *store, const char *name, struct labrun_call *call)
{
	cleanup_free char *path = path_join(store->folder, name);
	struct error err;

	return fs_remove(path, &err) < 0 ? call_fail_error(call, &err) : 0;
}

/* Whoever deletes a cache means its store too. */
static void
remove_orphaned_stores(void)
{
	cleanup_strlist struct strlist names = { 0 };
	struct error ignored;

	fs_list(SYSTEM_CACHE, &names, &ignored);
	for (size_t i = 0; i < names.count; i++) {
		cleanup_free char *folder = path_join(SYSTEM_CACHE, names.items[i]);
		cleanup_free char *link = path_join(folder, CACHE_LINK);
		cleanup_free char *cache = fs_read_link(link);

		if (cache && access(cache, F_OK) < 0 && errno == ENOENT)
			fs_remove(folder, &ignored);
	}
}

static int
link_once(const char *target, const char *folder, const char *name, struct error *err)
{
	cleanup_free char *path = path_join(folder, name);

	return symlink(target, path) < 0 && errno != EEXIST ? error_errno(err, "%s", path) : 0;
}

static int
make_folder_as_root(struct store *store, const char *cache_dir, struct error *err)
{
	cleanup_free char *own = path_join(cache_dir, STORE_NAME);
	char hash[SHA256_HEX];

	sha256_bytes(own, strlen(own), hash);
	store->folder = xasprintf(SYSTEM_CACHE "/%.16s", hash);
	remove_orphaned_stores();
	if (fs_make_folder(store->folder, 0700, err) < 0)
		return -1;
	if (chmod(SYSTEM_CACHE, 0711) < 0 || chown(store->folder, 0, store->account.gid) < 0 ||
	    chmod(store->folder, 0710) < 0)
		return error_errno(err, "%s", store->folder);
	if (link_once(cache_dir, store->folder, CACHE_LINK, err) < 0)
		return -1;
	return link_once(store->folder, cache_dir, STORE_NAME, err);
}

int
store_open_folder(struct store *store, const char *cache_dir, struct labrun_call *call)
{
	struct error err;

	*store = (struct store){ .put = put,
				 .create = create,
				 .rewind = rewind_disk,
				 .list = list,
				 .remove = remove_file };
	if (embedded_account(&store->account, call) < 0)
		return -1;
	if (geteuid() == 0)
		return make_folder_as_root(store, cache_dir, &err) < 0 ? call_fail_error(call, &err)
								       : 0;
	store->folder = path_join(cache_dir, STORE_NAME);
	return fs_make_folder(store->folder, 0700, &err) < 0 ? call_fail_error(call, &err) : 0;
}
