/* Notices that the controller slept or was stopped, which must not count against an agent. */
#ifndef LABRUN_RUNNER_NAPS_H
#define LABRUN_RUNNER_NAPS_H

#define NAP_MS 15000

/* How often this process has stood still for longer than NAP_MS, since the first call. */
unsigned naps_count(void);

#endif
