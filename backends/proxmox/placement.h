/* Which node gets a VM. */
#ifndef LABRUN_PROXMOX_PLACEMENT_H
#define LABRUN_PROXMOX_PLACEMENT_H

#include "backends/proxmox/base.h"
#include "backends/proxmox/vm.h"

/* Gives the VM the node with the most free memory, and returns the base to clone for it. */
const struct base *placement_choose(struct labrun_vm *vm, uint64_t memory_mb,
				    const struct bases *bases, const json_object *cluster,
				    struct labrun_call *call);
int placement_capacity(struct labrun_session *session, labrun_node_fn *report, void *context,
		       struct labrun_call *call);

#endif
