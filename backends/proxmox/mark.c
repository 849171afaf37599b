#include "backends/proxmox/mark.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "backends/proxmox/cluster.h"
#include "common/text.h"

#define ALPHANUMERIC "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789"
#define MARK_CHARACTERS ALPHANUMERIC "._-"
#define NAME_MARK_MAX 56
#define NAME_HASH_DIGITS 12

bool
mark_is_valid(const char *mark)
{
	size_t len = strspn(mark, MARK_CHARACTERS);

	return len > 0 && len < MARK_SIZE && !mark[len];
}

static char *
lead_in(enum labrun_item_kind kind, int64_t vmid)
{
	return xasprintf("labrun format=1 %s=%" PRId64 " mark=",
			 kind == LABRUN_ITEM_IMAGE ? "image" : "vm", vmid);
}

/* A name must be a DNS name. It repeats the mark if it can, for when the node is offline. */
static char *
make_name(enum labrun_item_kind kind, const char *mark)
{
	size_t len = strspn(mark, ALPHANUMERIC ".");

	if (kind == LABRUN_ITEM_IMAGE)
		return xasprintf(MARK_IMAGE_PREFIX "%.*s", NAME_HASH_DIGITS, mark);
	if (mark[len] || len > NAME_MARK_MAX || mark[0] == '.' || text_ends(mark, ".") ||
	    strstr(mark, ".."))
		mark = "vm";
	return xasprintf(MARK_NAME_PREFIX "%s", mark);
}

void
mark_write(const struct labrun_session *session, json_object *body, enum labrun_item_kind kind,
	   int64_t vmid, const char *mark)
{
	cleanup_free char *start = lead_in(kind, vmid);
	cleanup_free char *description = xasprintf("%s%s", start, mark);
	cleanup_free char *name = make_name(kind, mark);

	json_set_str(body, "name", name);
	json_set_str(body, "description", description);
	if (session->options.pool)
		json_set_str(body, "pool", session->options.pool);
}

bool
mark_read(const json_object *config, enum labrun_item_kind kind, int64_t vmid, char mark[MARK_SIZE])
{
	cleanup_free char *start = lead_in(kind, vmid);
	const char *description = json_str_or(config, "description", "");

	if (!text_starts(description, start))
		return false;
	description += strlen(start);

	size_t len = strspn(description, MARK_CHARACTERS);
	snprintf(mark, MARK_SIZE, "%.*s", (int)len, description);
	return len > 0 && len < MARK_SIZE;
}

bool
mark_matches(const json_object *config, enum labrun_item_kind kind, int64_t vmid, const char *mark)
{
	char found[MARK_SIZE];

	return mark_read(config, kind, vmid, found) && text_equal(found, mark);
}

bool
mark_is_possible(const struct labrun_session *session, const json_object *resource,
		 const char *prefix)
{
	const char *pool = json_str(resource, "pool");
	const char *name = json_str(resource, "name");

	/* The pool shows only with Pool.Audit, and a name only once the VM has been sampled. */
	if (pool && session->options.pool && !text_equal(pool, session->options.pool))
		return false;
	return resource_is(resource, "qemu") &&
	       (!name || text_starts(name, prefix) || text_starts(name, "VM "));
}
