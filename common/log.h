/* Progress and warnings on standard error. Thread-safe; what is printed is safe for a terminal. */
#ifndef LABRUN_LOG_H
#define LABRUN_LOG_H

#include "common/error.h"

/* Names the program in each line. The string must outlive all logging. */
void log_init(const char *program);
void log_info(const char *fmt, ...) PRINTF_LIKE(1, 2);
void log_warn(const char *fmt, ...) PRINTF_LIKE(1, 2);
/* Printed only when $LABRUN_DEBUG is set. */
void log_debug(const char *fmt, ...) PRINTF_LIKE(1, 2);
/*
 * On a terminal, keeps these lines below the log and redraws them in place; NULL takes them
 * away. Elsewhere it does nothing.
 */
void log_status(const char *lines);

#endif
