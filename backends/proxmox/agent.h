/* The QEMU guest agent, through the API. */
#ifndef LABRUN_PROXMOX_AGENT_H
#define LABRUN_PROXMOX_AGENT_H

#include "backends/proxmox/vm.h"

/* Before 8.4, the whole body of a request may have 64 KiB. */
#define AGENT_INPUT_MAX 60000
/* A byte can take six in JSON, and two streams of this size still fit HTTP_ANSWER_MAX. */
#define AGENT_OUTPUT_MAX (1 << 20)

int agent_ping(struct labrun_vm *vm, struct labrun_call *call);
int agent_exec(struct labrun_vm *vm, const char *const *argv, const char *input, int64_t *pid,
	       struct labrun_call *call);
int agent_exec_status(struct labrun_vm *vm, int64_t pid, struct labrun_exec *result,
		      struct labrun_call *call);
/* Reads the data of an exec-status answer, all of which a guest may have chosen. */
void agent_read_status(const json_object *data, struct labrun_exec *result);

#endif
