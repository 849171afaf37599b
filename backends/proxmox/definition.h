/* A VM's config: reading it, and judging whether each setting keeps the guest in. */
#ifndef LABRUN_PROXMOX_DEFINITION_H
#define LABRUN_PROXMOX_DEFINITION_H

#include "backends/proxmox/api.h"

/*
 * Puts the config that is in force in the answer's data. Returns 1; 0 if the VM is not on this
 * node, or not for this token to see, which is how a destroyed VM looks; or -1.
 */
int definition_read(struct labrun_session *session, struct node *node, int64_t vmid,
		    struct answer *answer, struct labrun_call *call);

/* Whether the key is the family's name and a number, as in net0. */
bool key_in_family(const char *key, const char *family);
bool key_is_drive(const char *key);
bool drive_is_cdrom(const char *value);
/* A drive's volume, and that volume's storage, or NULL. The caller frees each. */
char *drive_volume(const char *value);
char *drive_storage(const char *value);
bool definition_has_agent(const json_object *config);

/* Whether a clone loses this setting of its base. */
bool definition_drops(const char *key, const char *value);
/* NULL, or how the setting could reach outside, or that it is not known. */
const char *definition_fault(const char *key, const char *value, int64_t vmid);

#endif
