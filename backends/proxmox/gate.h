/* A limit on how many threads do something at once. They pass in the order in which they came. */
#ifndef LABRUN_PROXMOX_GATE_H
#define LABRUN_PROXMOX_GATE_H

#include <pthread.h>
#include <sys/queue.h>

#include "backends/proxmox/call.h"
#include "common/memory.h"

struct gate {
	pthread_mutex_t lock;
	TAILQ_HEAD(waiters, waiter) waiters;
	int free;
};

void gate_init(struct gate *gate, int width);
void gate_destroy(struct gate *gate);
/* Waits for a turn, and returns the gate; NULL if the call is over first. */
struct gate *gate_enter(struct gate *gate, struct labrun_call *call);
/* Does nothing if *gate is NULL. */
void gate_leave(struct gate **gate);

#define cleanup_gate CLEANUP(gate_leave)

#endif
