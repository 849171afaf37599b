#include "runner/trial/naps.h"

#include <pthread.h>

#include "common/clock.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int64_t last_seen;
static unsigned naps;

static void *
keep_looking(void *unused)
{
	(void)unused;
	for (;;) {
		clock_sleep(1000);
		naps_count();
	}
	return NULL;
}

unsigned
naps_count(void)
{
	pthread_t watcher;

	pthread_mutex_lock(&lock);
	/* The wall clock, as the monotonic one stops while a laptop sleeps. */
	int64_t now = clock_wall_ms();
	if (!last_seen && pthread_create(&watcher, NULL, keep_looking, NULL) == 0)
		pthread_detach(watcher);
	if (last_seen && now - last_seen > NAP_MS)
		naps++;
	last_seen = now;
	unsigned count = naps;
	pthread_mutex_unlock(&lock);
	return count;
}
