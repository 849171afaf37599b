/* The files that labrun uploads to iso_storage. */
#ifndef LABRUN_PROXMOX_VOLUME_H
#define LABRUN_PROXMOX_VOLUME_H

#include "backends/proxmox/task.h"
#include "common/sha256.h"

/* What a volume's name, labrun-SHA256-NONCE-MARK.iso or .qcow2, says. */
struct volume_name {
	char sha256[SHA256_HEX];
	char mark[MARK_SIZE];
};

/* False for a volume that labrun did not upload. */
bool volume_parse(const char *volid, struct volume_name *name);
/* The storage's content on a node, for the caller to release. */
json_object *volume_list(struct labrun_session *session, struct node *node,
			 struct labrun_call *call);
/* Uploads a file under a new name. content is "iso" or "import". The caller frees the volid. */
char *volume_upload(struct labrun_session *session, struct node *node,
		    const struct labrun_file *file, const char *content, const char *mark,
		    struct labrun_call *call);
/* One that is gone counts as removed. */
int volume_remove(struct labrun_session *session, struct node *node, const char *volid,
		  struct labrun_call *call);

#endif
