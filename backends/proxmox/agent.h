/* The QEMU guest agent, through the API. */
#ifndef LABRUN_PROXMOX_AGENT_H
#define LABRUN_PROXMOX_AGENT_H

#include "backends/proxmox/vm.h"

/* Before 8.4, the whole body of a request may have 64 KiB. */
#define AGENT_INPUT_MAX 60000

int agent_ping(struct labrun_vm *vm, struct labrun_call *call);
int agent_exec(struct labrun_vm *vm, const char *const *argv, const char *input, int64_t *pid,
	       struct labrun_call *call);
int agent_exec_status(struct labrun_vm *vm, int64_t pid, struct labrun_exec *result,
		      struct labrun_call *call);

#endif
