/* Failing a backend call, for labrun's own plugins. This header is not installed. */
#ifndef LABRUN_BACKENDS_OUTCOME_H
#define LABRUN_BACKENDS_OUTCOME_H

#include <stdio.h>

#include "backends/labrun-backend.h"
#include "common/memory.h"

/* Replaces the outcome. The arguments may refer to the present message. */
PRINTF_LIKE(3, 4)
static inline void
call_format(struct labrun_call *call, enum labrun_fault fault, const char *fmt, ...)
{
	va_list args;

	va_start(args, fmt);
	cleanup_free char *message = xvasprintf(fmt, args);
	va_end(args);
	call->fault = fault;
	snprintf(call->message, sizeof(call->message), "%s", message);
}

#define call_fail(call, ...) (call_format(call, __VA_ARGS__), error_result())

#endif
