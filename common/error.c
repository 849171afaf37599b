#include "common/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

PRINTF_LIKE(3, 0)
static void
compose(struct error *err, const char *suffix, const char *fmt, va_list args)
{
	char text[sizeof(err->message)];

	vsnprintf(text, sizeof(text), fmt, args);
	size_t used = strlen(text);
	if (*suffix && snprintf(text + used, sizeof(text) - used, ": %s", suffix) < 0)
		text[used] = '\0';
	memcpy(err->message, text, strlen(text) + 1);
}

void
error_format(struct error *err, enum error_kind kind, const char *fmt, ...)
{
	va_list args;

	va_start(args, fmt);
	compose(err, "", fmt, args);
	va_end(args);
	err->kind = kind;
}

void
error_format_errno(struct error *err, enum error_kind kind, const char *fmt, ...)
{
	int saved = errno;
	va_list args;

	va_start(args, fmt);
	compose(err, strerror(saved), fmt, args);
	va_end(args);
	err->kind = kind;
	errno = saved;
}

void
error_prefix(struct error *err, const char *fmt, ...)
{
	va_list args;

	va_start(args, fmt);
	compose(err, err->message, fmt, args);
	va_end(args);
}
