/*
 * The owner's mark. It lies in a VM's description, which a clone call can set and a rollback keeps,
 * together with the VMID, so that it does not pass to a copy that a person makes.
 */
#ifndef LABRUN_PROXMOX_MARK_H
#define LABRUN_PROXMOX_MARK_H

#include "backends/proxmox/session.h"

#define MARK_NAME_PREFIX "labrun-"
#define MARK_IMAGE_PREFIX MARK_NAME_PREFIX "base-"

bool mark_is_valid(const char *mark);
/* Sets the name, description and pool in the body of a call that makes this VM or image. */
void mark_write(const struct labrun_session *session, json_object *body, enum labrun_item_kind kind,
		int64_t vmid, const char *mark);
/* Whether the config has a mark of this kind that was written for this VMID. */
bool mark_read(const json_object *config, enum labrun_item_kind kind, int64_t vmid,
	       char mark[MARK_SIZE]);
bool mark_matches(const json_object *config, enum labrun_item_kind kind, int64_t vmid,
		  const char *mark);
/* Whether an entry of the cluster's list is worth reading for a mark. */
bool mark_is_possible(const struct labrun_session *session, const json_object *resource,
		      const char *prefix);

#endif
