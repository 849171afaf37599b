#include "common/cancel.h"

#include <signal.h>
#include <stdatomic.h>
#include <stddef.h>

#include "common/clock.h"

static atomic_bool requested;

static void
on_signal(int number)
{
	(void)number;
	atomic_store(&requested, true);
}

void
cancel_on_signals(void)
{
	struct sigaction action = { .sa_handler = on_signal, .sa_flags = SA_RESTART };
	struct sigaction hangup;

	sigaction(SIGINT, &action, NULL);
	sigaction(SIGTERM, &action, NULL);
	/* Under nohup, a hang-up stays ignored. */
	if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN)
		sigaction(SIGHUP, &action, NULL);
}

void
cancel_request(void)
{
	atomic_store(&requested, true);
}

bool
cancel_requested(void)
{
	return atomic_load(&requested);
}

int
cancel_check(struct error *err)
{
	return cancel_requested() ? error_as(err, ERROR_CANCELLED, "cancelled") : 0;
}

int
cancel_sleep(int64_t ms, struct error *err)
{
	int64_t end = clock_ms() + ms;

	for (int64_t left = ms; left > 0 && !cancel_requested(); left = end - clock_ms())
		clock_sleep(left < 50 ? left : 50);
	return cancel_check(err);
}
