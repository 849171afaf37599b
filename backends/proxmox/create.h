/* Making a VM under a VMID that others may be reaching for, over a link that may lose the answer.
 */
#ifndef LABRUN_PROXMOX_CREATE_H
#define LABRUN_PROXMOX_CREATE_H

#include "backends/proxmox/task.h"

struct creation {
	struct request
		request; /* a clone or a create call, whose body lacks the VMID and the mark */
	const char *id_field;
	struct node *target;
	enum labrun_item_kind kind;
	const char *mark;
	int64_t vmid; /* the one to try first, or 0; afterwards, the one that was tried last */
};

/* After a failure the VM is gone, as far as the API could be reached. */
int create_vm(struct labrun_session *session, const json_object *cluster, struct creation *creation,
	      struct labrun_call *call);

#endif
