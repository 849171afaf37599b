/* Time. */
#ifndef LABRUN_CLOCK_H
#define LABRUN_CLOCK_H

#include <stdint.h>

#define CLOCK_STAMP 32

/* Milliseconds on CLOCK_MONOTONIC, for deadlines and durations. */
int64_t clock_ms(void);
/* Milliseconds since 1970. */
int64_t clock_wall_ms(void);
/* Writes a wall time as 2026-01-31T12:00:00.000Z. */
void clock_stamp(int64_t wall_ms, char stamp[CLOCK_STAMP]);
void clock_sleep(int64_t ms);

#endif
