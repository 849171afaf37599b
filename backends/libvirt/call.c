#include "backends/libvirt/call.h"

#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#include "common/clock.h"

#define CANCEL_POLL_NS 50000000
#define SECOND_NS 1000000000

int
call_check(struct labrun_call *call)
{
	if (call->cancelled && call->cancelled(call))
		return call_fail(call, LABRUN_NOT_DONE, "cancelled");
	if (clock_ms() >= call->deadline_ms)
		return call_fail(call, LABRUN_NOT_DONE, "timed out");
	return 0;
}

/* Shared by the caller and the thread. The one that leaves last frees it. */
struct pending {
	struct request request;
	pthread_mutex_t lock;
	pthread_cond_t changed;
	bool done;
	bool abandoned;
	char *text;
	char *answer;
	char *failure;
};

static void
pending_free(struct pending *pending)
{
	if (pending->request.domain)
		virDomainFree(pending->request.domain);
	pthread_cond_destroy(&pending->changed);
	pthread_mutex_destroy(&pending->lock);
	free(pending->text);
	free(pending->answer);
	free(pending->failure);
	free(pending);
}

static struct pending *
pending_new(const struct request *request)
{
	struct pending *pending = xcalloc(1, sizeof(*pending));
	pthread_condattr_t attributes;

	pending->request = *request;
	pending->request.text = pending->text = request->text ? xstrdup(request->text) : NULL;
	if (request->domain)
		virDomainRef(request->domain);
	pthread_mutex_init(&pending->lock, NULL);
	pthread_condattr_init(&attributes);
	pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
	pthread_cond_init(&pending->changed, &attributes);
	pthread_condattr_destroy(&attributes);
	return pending;
}

static void *
work(void *context)
{
	struct pending *pending = context;

	if (pending->request.run(&pending->request, &pending->answer) < 0)
		pending->failure = xstrdup(virGetLastErrorMessage());
	pthread_mutex_lock(&pending->lock);
	bool abandoned = pending->abandoned;
	pending->done = true;
	pthread_cond_signal(&pending->changed);
	pthread_mutex_unlock(&pending->lock);
	if (abandoned)
		pending_free(pending);
	return NULL;
}

/* Returns false if it gave up, after which the thread owns the request. */
static bool
await(struct pending *pending, struct labrun_call *call)
{
	const bool finishes = pending->request.finishes;

	pthread_mutex_lock(&pending->lock);
	while (!pending->done &&
	       (call_check(call) == 0 || (finishes && clock_ms() < call->deadline_ms))) {
		struct timespec until;

		clock_gettime(CLOCK_MONOTONIC, &until);
		until.tv_nsec += CANCEL_POLL_NS;
		until.tv_sec += until.tv_nsec / SECOND_NS;
		until.tv_nsec %= SECOND_NS;
		pthread_cond_timedwait(&pending->changed, &pending->lock, &until);
	}
	bool done = pending->done;
	pending->abandoned = !done;
	pthread_mutex_unlock(&pending->lock);
	return done;
}

int
request_run(const struct request *request, char **answer, struct labrun_call *call)
{
	pthread_t thread;

	if (call_check(call) < 0)
		return call_fail(call, LABRUN_NOT_DONE, "%s: %s", request->doing, call->message);

	struct pending *pending = pending_new(request);
	int fault = pthread_create(&thread, NULL, work, pending);
	if (fault) {
		pending_free(pending);
		return call_fail(call, LABRUN_NOT_DONE, "%s: %s", request->doing, strerror(fault));
	}
	if (!await(pending, call)) {
		pthread_detach(thread);
		return call_fail(call, LABRUN_UNKNOWN, "%s: %s", request->doing, call->message);
	}
	pthread_join(thread, NULL);

	int result = 0;
	if (pending->failure)
		result = call_fail(call, LABRUN_NOT_DONE, "%s: %s", request->doing,
				   pending->failure);
	else if (answer)
		*answer = steal(pending->answer);
	pending_free(pending);
	return result;
}
