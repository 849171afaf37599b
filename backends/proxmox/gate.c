#include "backends/proxmox/gate.h"

#include "common/clock.h"

#define CANCEL_POLL_MS 100

struct waiter {
	TAILQ_ENTRY(waiter) link;
	pthread_cond_t wake;
	bool admitted;
};

void
gate_init(struct gate *gate, int width)
{
	pthread_mutex_init(&gate->lock, NULL);
	TAILQ_INIT(&gate->waiters);
	gate->free = width;
}

void
gate_destroy(struct gate *gate)
{
	pthread_mutex_destroy(&gate->lock);
}

static bool
wait_in_line(struct gate *gate, const struct labrun_call *call)
{
	struct waiter waiter = { .wake = PTHREAD_COND_INITIALIZER };

	TAILQ_INSERT_TAIL(&gate->waiters, &waiter, link);
	while (!waiter.admitted && !call_over(call)) {
		int64_t until = clock_wall_ms() + CANCEL_POLL_MS;
		struct timespec time = { .tv_sec = until / 1000,
					 .tv_nsec = until % 1000 * 1000000 };

		pthread_cond_timedwait(&waiter.wake, &gate->lock, &time);
	}
	if (!waiter.admitted)
		TAILQ_REMOVE(&gate->waiters, &waiter, link);
	pthread_cond_destroy(&waiter.wake);
	return waiter.admitted;
}

struct gate *
gate_enter(struct gate *gate, struct labrun_call *call)
{
	bool admitted = true;

	pthread_mutex_lock(&gate->lock);
	if (gate->free > 0)
		gate->free--;
	else
		admitted = wait_in_line(gate, call);
	pthread_mutex_unlock(&gate->lock);
	if (admitted)
		return gate;
	call_format(call, LABRUN_NOT_DONE, "%s while it waited for its turn",
		    call_cancelled(call) ? "cancelled" : "timed out");
	return NULL;
}

void
gate_leave(struct gate **gate)
{
	struct gate *held = steal(*gate);

	if (!held)
		return;
	pthread_mutex_lock(&held->lock);
	struct waiter *next = TAILQ_FIRST(&held->waiters);
	if (next) {
		TAILQ_REMOVE(&held->waiters, next, link);
		next->admitted = true;
		pthread_cond_signal(&next->wake);
	} else {
		held->free++;
	}
	pthread_mutex_unlock(&held->lock);
}
