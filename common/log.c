#include "common/log.h"

#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "common/clock.h"
#include "common/text.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static const char *program_name = "labrun";
static bool debugging;
static bool terminal;
static struct buf status;

void
log_init(const char *program)
{
	program_name = program;
	debugging = getenv("LABRUN_DEBUG") != NULL;
	terminal = isatty(STDERR_FILENO) && !text_equal(getenv("TERM"), "dumb");
}

static void
erase_status(struct buf *out)
{
	for (size_t i = 0; i < status.len; i++)
		if (status.data[i] == '\n')
			buf_add_str(out, "\033[A\033[2K");
}

static void
write_with_status(struct buf *out)
{
	/* With wrapping off, a long line takes one row, and erase_status can count rows. */
	if (status.len)
		buf_printf(out, "\033[?7l%s\033[?7h", status.data);
	fputs(buf_str(out), stderr);
}

PRINTF_LIKE(2, 0)
static void
print(const char *label, const char *fmt, va_list args)
{
	cleanup_free char *message = xvasprintf(fmt, args);
	cleanup_buf struct buf out = { 0 };

	pthread_mutex_lock(&lock);
	erase_status(&out);
	buf_printf(&out, "%s: %s", program_name, label);
	text_add_printable(&out, message, strlen(message));
	buf_add_char(&out, '\n');
	write_with_status(&out);
	pthread_mutex_unlock(&lock);
}

void
log_info(const char *fmt, ...)
{
	va_list args;

	va_start(args, fmt);
	print("", fmt, args);
	va_end(args);
}

void
log_warn(const char *fmt, ...)
{
	va_list args;

	va_start(args, fmt);
	print("warning: ", fmt, args);
	va_end(args);
}

void
log_debug(const char *fmt, ...)
{
	if (!debugging)
		return;

	cleanup_free char *label = xasprintf("[%.3f] ", (double)clock_ms() / 1000);
	va_list args;

	va_start(args, fmt);
	print(label, fmt, args);
	va_end(args);
}

void
log_status(const char *lines)
{
	if (!terminal)
		return;

	cleanup_buf struct buf out = { 0 };

	pthread_mutex_lock(&lock);
	erase_status(&out);
	buf_free(&status);
	if (lines && *lines) {
		text_add_printable(&status, lines, strlen(lines));
		if (!text_ends(lines, "\n"))
			buf_add_char(&status, '\n');
	}
	write_with_status(&out);
	pthread_mutex_unlock(&lock);
}
