/* Ending the agent and the submission, and handing out what they left. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "common/fs.h"
#include "common/sha256.h"
#include "common/target.h"
#include "common/text.h"
#include "guest-agent/guest.h"
#include "guest-agent/unit.h"

struct collection {
	const struct guest *guest;
	json_object *listing; /* becomes targets.json */
	size_t added;
	size_t drops;
	int64_t bytes;
};

static void
note_drop(struct collection *collection, const struct fs_entry *entry, const char *reason)
{
	if (collection->drops++ >= COLLECT_DROPS_LISTED)
		return;

	json_object *row =
		json_append(json_get(collection->listing, "dropped"), json_object_new_object());
	cleanup_free char *name = text_printable_line(entry->path + sizeof(WORKSPACE));
	json_set_str(row, "path", name);
	json_set_str(row, "reason", reason);
}

/* Moves it out of sight in one step, however large or deep it is. */
static int
drop(struct collection *collection, const struct fs_entry *entry, const char *reason,
     struct error *err)
{
	cleanup_free char *away = xasprintf(SCRATCH "/dropped/%zu", collection->drops);

	note_drop(collection, entry, reason);
	if (S_ISDIR(entry->stat.st_mode) ? rename(entry->path, away) == 0
					 : unlink(entry->path) == 0)
		return FS_WALK_SKIP;
	return error_errno(err, "drop %s", entry->path);
}

static int
give_to_root(const char *path, mode_t mode, struct error *err)
{
	return chown(path, 0, 0) < 0 || chmod(path, mode) < 0 ? error_errno(err, "%s", path) : 0;
}

static int
break_hard_link(const char *path, struct error *err)
{
	static const char copy[] = SCRATCH "/dropped/copy";

	if (fs_copy(path, copy, 0600, err) < 0) {
		unlink(copy);
		return -1;
	}
	return rename(copy, path) < 0 ? error_errno(err, "%s", path) : 0;
}

static int
collect_file(struct collection *collection, const struct fs_entry *entry, struct error *err)
{
	const char *name = entry->path + sizeof(WORKSPACE);
	cleanup_free char *original = path_join(PAYLOAD "/workspace", name);
	const char *fault = target_size_fault(entry->stat.st_size, original, &collection->bytes);
	bool executable = entry->stat.st_mode & S_IXUSR;
	char hash[SHA256_HEX];
	uint64_t size;

	/* A target that is a single file is a mount point, so it can only be emptied. */
	if (fault && strlist_has(&collection->guest->targets, name)) {
		note_drop(collection, entry, fault);
		if (truncate(entry->path, 0) < 0)
			return error_errno(err, "%s", entry->path);
	} else if (fault) {
		return drop(collection, entry, fault, err);
	}
	if (entry->stat.st_nlink > 1 && break_hard_link(entry->path, err) < 0)
		return drop(collection, entry, "it is a hard link, with no room for a copy", err);
	if (give_to_root(entry->path, executable ? 0755 : 0644, err) < 0 ||
	    sha256_file(entry->path, hash, &size, err) < 0)
		return -1;

	json_object *row =
		json_append(json_get(collection->listing, "files"), json_object_new_object());
	json_set_str(row, "path", name);
	json_set_int(row, "size", (int64_t)size);
	json_set_str(row, "sha256", hash);
	json_set_bool(row, "executable", executable);
	return 0;
}

static int
collect_entry(const struct fs_entry *entry, void *context, struct error *err)
{
	struct collection *collection = context;
	const char *name = entry->path + sizeof(WORKSPACE);
	const char *fault = target_name_fault(name);
	mode_t mode = entry->stat.st_mode;

	/* Room is kept for the author's files, so that a large build folder cannot crowd them out.
	 */
	bool added = !fault && !workspace_was_given(entry->path);
	if (added && collection->added + collection->guest->given == COLLECT_ENTRIES_MAX)
		fault = "there are too many files";
	if (!fault && S_ISLNK(mode)) {
		cleanup_free char *text = fs_read_link(entry->path);

		if (!text || !text_equal(text, json_str(collection->guest->links, name)))
			fault = "it is a symbolic link";
	} else if (!fault && !S_ISREG(mode) && !S_ISDIR(mode)) {
		fault = "it is not a regular file";
	}
	if (fault)
		return drop(collection, entry, fault, err);

	collection->added += added;
	if (S_ISREG(mode))
		return collect_file(collection, entry, err);
	json_append(json_get(collection->listing, S_ISLNK(mode) ? "links" : "folders"),
		    json_object_new_string(name));
	if (S_ISDIR(mode))
		return give_to_root(entry->path, 0755, err);
	return lchown(entry->path, 0, 0) < 0 ? error_errno(err, "%s", entry->path) : 0;
}

static int
collect_target(struct collection *collection, const char *target, struct error *err)
{
	cleanup_free char *path = path_join(WORKSPACE, target);
	struct fs_entry entry = { .path = path };

	if (lstat(path, &entry.stat) < 0)
		return 0;
	if (!target_is_folder(target))
		return collect_entry(&entry, collection, err);
	return give_to_root(path, 0755, err) < 0 ? -1
						 : fs_walk(path, collect_entry, collection, err);
}

static bool
lies_in_another(const struct strlist *targets, size_t index)
{
	for (size_t i = 0; i < targets->count; i++)
		if (i != index && target_is_folder(targets->items[i]) &&
		    text_starts(targets->items[index], targets->items[i]))
			return true;
	return false;
}

int
do_seal(struct guest *guest, json_object *args, struct message *reply, struct error *err)
{
	cleanup_json json_object *listing = json_object_new_object();
	struct collection collection = { .guest = guest, .listing = listing };
	cleanup_strlist struct strlist lingering = { 0 };

	(void)args;
	unit_processes(guest->agent, &lingering);
	json_set_int(reply->head, "lingering", (int64_t)lingering.count);
	json_set_str(reply->head, "lingering_name", lingering.count ? lingering.items[0] : NULL);
	if (unit_kill(guest->agent, err) < 0 || workspace_cover(guest, err) < 0)
		return -1;

	for (const char *const *list = STRINGS("files", "folders", "links", "dropped"); *list;
	     list++)
		json_set(listing, *list, json_object_new_array());
	strlist_sort(&guest->targets);
	for (size_t i = 0; i < guest->targets.count; i++)
		if (!lies_in_another(&guest->targets, i) &&
		    collect_target(&collection, guest->targets.items[i], err) < 0)
			return -1;
	json_set_int(reply->head, "drops", (int64_t)collection.drops);
	buf_add_str(&reply->body, json_text(listing));
	return 0;
}

int
do_read(struct guest *guest, json_object *args, struct message *reply, struct error *err)
{
	(void)guest;
	json_each (piece, json_get(args, "pieces")) {
		cleanup_free char *path = path_join(WORKSPACE, json_str_or(piece, "path", ""));
		cleanup_close int fd = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
		size_t len = (size_t)json_int(piece, "length", 0);
		cleanup_free char *bytes = xcalloc(len, 1);

		if (fd < 0 || pread(fd, bytes, len, json_int(piece, "offset", 0)) != (ssize_t)len)
			return error_set(err, "%s changed after the seal", path);
		buf_add(&reply->body, bytes, len);
	}
	return 0;
}

int
do_verdict(struct guest *guest, json_object *args, struct message *reply, struct error *err)
{
	struct error missing;

	(void)guest, (void)args;
	if (unit_kill(&unit_submission, err) < 0 || unit_kill(&unit_grader, err) < 0)
		return -1;
	if (!fs_is_file(LAB_VERDICT))
		json_set_str(reply->head, "missing", "it wrote nothing to $LAB_VERDICT");
	else if (fs_read(LAB_VERDICT, VERDICT_MAX, &reply->body, &missing) < 0)
		json_set_str(reply->head, "missing", missing.message);
	return 0;
}
