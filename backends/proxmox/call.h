/* A backend call's outcome and deadline. */
#ifndef LABRUN_PROXMOX_CALL_H
#define LABRUN_PROXMOX_CALL_H

#include <stdbool.h>

#include "backends/outcome.h"

/* Puts "CONTEXT: " before the message, and keeps the fault. */
void call_prefix(struct labrun_call *call, const char *fmt, ...) PRINTF_LIKE(2, 3);

#define call_wrap(call, ...) (call_prefix(call, __VA_ARGS__), error_result())

bool call_cancelled(const struct labrun_call *call);
/* Whether the call was cancelled, or its deadline has passed. */
bool call_over(const struct labrun_call *call);
/* Sleeps for about *pause_ms, and lengthens the next pause. False once the call is over. */
bool call_pause(const struct labrun_call *call, int64_t *pause_ms);
/* A call for undoing what a failed one began, which nothing cancels. */
struct labrun_call call_for_cleanup(void);
/* A random number below the bound. */
uint64_t random_below(uint64_t bound);

#endif
