#include "common/clock.h"

#include <errno.h>
#include <stdio.h>
#include <time.h>

static int64_t
read_clock(clockid_t id)
{
	struct timespec now;

	clock_gettime(id, &now);
	return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

int64_t
clock_ms(void)
{
	return read_clock(CLOCK_MONOTONIC);
}

int64_t
clock_wall_ms(void)
{
	return read_clock(CLOCK_REALTIME);
}

void
clock_stamp(int64_t wall_ms, char stamp[CLOCK_STAMP])
{
	time_t seconds = (time_t)(wall_ms / 1000);
	struct tm utc;

	size_t len = strftime(stamp, CLOCK_STAMP, "%Y-%m-%dT%H:%M:%S", gmtime_r(&seconds, &utc));
	snprintf(stamp + len, CLOCK_STAMP - len, ".%03dZ", (int)(wall_ms % 1000));
}

void
clock_sleep(int64_t ms)
{
	struct timespec left = { .tv_sec = ms / 1000, .tv_nsec = ms % 1000 * 1000000 };

	while (nanosleep(&left, &left) < 0 && errno == EINTR)
		continue;
}
