/* All that labrun made on the cluster. */
#ifndef LABRUN_PROXMOX_INVENTORY_H
#define LABRUN_PROXMOX_INVENTORY_H

#include "backends/proxmox/session.h"

int inventory_list(struct labrun_session *session, labrun_item_fn *report, void *context,
		   struct labrun_call *call);
int inventory_remove(struct labrun_session *session, enum labrun_item_kind kind, const char *id,
		     const char *mark, struct labrun_call *call);

#endif
