#include "common/buf.h"

#include <string.h>

bool
buf_add(struct buf *buf, const void *data, size_t len)
{
	bool fits = !buf->limit || len <= buf->limit - buf->len;

	if (!fits) {
		len = buf->limit - buf->len;
		buf->overflow = true;
	}
	if (!buf->data || len >= buf->room - buf->len) {
		size_t needed = buf->len + len + 1;
		size_t doubled = buf->room ? 2 * buf->room : 64;

		buf->room = doubled > needed ? doubled : needed;
		buf->data = xreallocarray(buf->data, buf->room, 1);
	}
	if (len)
		memcpy(buf->data + buf->len, data, len);
	buf->len += len;
	buf->data[buf->len] = '\0';
	return fits;
}

bool
buf_add_str(struct buf *buf, const char *text)
{
	return buf_add(buf, text, strlen(text));
}

bool
buf_add_char(struct buf *buf, char c)
{
	return buf_add(buf, &c, 1);
}

bool
buf_printf(struct buf *buf, const char *fmt, ...)
{
	va_list args;

	va_start(args, fmt);
	cleanup_free char *text = xvasprintf(fmt, args);
	va_end(args);
	return buf_add_str(buf, text);
}

const char *
buf_str(const struct buf *buf)
{
	return buf->data ? buf->data : "";
}

void
buf_drop(struct buf *buf, size_t len)
{
	if (len >= buf->len) {
		buf_truncate(buf, 0);
	} else if (len) {
		buf->len -= len;
		memmove(buf->data, buf->data + len, buf->len + 1);
	}
}

void
buf_truncate(struct buf *buf, size_t len)
{
	if (len < buf->len) {
		buf->len = len;
		buf->data[len] = '\0';
	}
	buf->overflow = false;
}

char *
buf_take(struct buf *buf)
{
	char *data = buf->data ? buf->data : xstrdup("");

	*buf = (struct buf){ .limit = buf->limit };
	return data;
}

void
buf_free(struct buf *buf)
{
	free(buf->data);
	*buf = (struct buf){ .limit = buf->limit };
}
