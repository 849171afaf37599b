#include "backends/proxmox/call.h"

#include <stdio.h>

#include "common/clock.h"
#include "common/encode.h"
#include "common/memory.h"

#define PAUSE_MAX_MS 2000
#define PAUSE_SLICE_MS 50
#define CLEANUP_MS 60000

void
call_prefix(struct labrun_call *call, const char *fmt, ...)
{
	va_list args;

	va_start(args, fmt);
	cleanup_free char *context = xvasprintf(fmt, args);
	va_end(args);
	call_format(call, call->fault, "%s: %s", context, call->message);
}

bool
call_cancelled(const struct labrun_call *call)
{
	return call->cancelled && call->cancelled(call);
}

bool
call_over(const struct labrun_call *call)
{
	return clock_ms() >= call->deadline_ms || call_cancelled(call);
}

bool
call_pause(const struct labrun_call *call, int64_t *pause_ms)
{
	/* The jitter keeps jobs that met at a lock from meeting there again. */
	int64_t until = clock_ms() + *pause_ms + (int64_t)random_below((uint64_t)*pause_ms / 4 + 1);

	*pause_ms += *pause_ms / 2;
	if (*pause_ms > PAUSE_MAX_MS)
		*pause_ms = PAUSE_MAX_MS;
	for (int64_t left; !call_over(call) && (left = until - clock_ms()) > 0;)
		clock_sleep(left < PAUSE_SLICE_MS ? left : PAUSE_SLICE_MS);
	return !call_over(call);
}

struct labrun_call
call_for_cleanup(void)
{
	return (struct labrun_call){ .size = sizeof(struct labrun_call),
				     .deadline_ms = clock_ms() + CLEANUP_MS };
}

uint64_t
random_below(uint64_t bound)
{
	char digits[16];

	hex_random(digits, sizeof(digits));
	return strtoull(digits, NULL, 16) % bound;
}
