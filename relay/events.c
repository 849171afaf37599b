#include "relay/events.h"

#include <string.h>

#define KEPT_ROOM 8192

static void
empty(struct buf *buf)
{
	if (buf->room > KEPT_ROOM)
		buf_free(buf);
	buf_truncate(buf, 0);
}

static void
dispatch(struct events *events, event_visitor *visit, void *context)
{
	if (events->raw.len)
		visit(&events->raw, &events->data, context);
	empty(&events->raw);
	empty(&events->data);
	events->line = 0;
}

/* Returns whether the line is blank. */
static bool
take_line(struct events *events)
{
	const char *line = buf_str(&events->raw) + events->line;
	size_t len = events->raw.len - events->line;

	if (events->line == 0 && len >= 3 && memcmp(line, "\xef\xbb\xbf", 3) == 0) {
		line += 3;
		len -= 3;
	}
	if (len >= 5 && memcmp(line, "data:", 5) == 0) {
		size_t skip = line[5] == ' ' ? 6 : 5;

		if (events->data.len)
			buf_add_char(&events->data, '\n');
		buf_add(&events->data, line + skip, len - skip);
	}
	return len == 0;
}

void
events_feed(struct events *events, const char *bytes, size_t len, event_visitor *visit,
	    void *context)
{
	const char *end = bytes + len;

	if (len && events->after_cr && *bytes == '\n') {
		buf_add_char(&events->raw, *bytes++);
		events->line = events->raw.len;
		if (events->raw.len == 1)
			dispatch(events, visit, context);
	}
	events->after_cr &= len == 0;
	while (bytes < end) {
		const char *stop = bytes;

		while (stop < end && *stop != '\n' && *stop != '\r')
			stop++;
		buf_add(&events->raw, bytes, (size_t)(stop - bytes));
		if (stop == end)
			break;

		bool blank = take_line(events);
		size_t ending = *stop == '\r' && stop + 1 < end && stop[1] == '\n' ? 2 : 1;
		events->after_cr = *stop == '\r' && stop + 1 == end;
		buf_add(&events->raw, stop, ending);
		events->line = events->raw.len;
		bytes = stop + ending;
		if (blank)
			dispatch(events, visit, context);
	}
}

void
events_end(struct events *events, event_visitor *visit, void *context)
{
	take_line(events);
	dispatch(events, visit, context);
}

void
events_free(struct events *events)
{
	buf_free(&events->raw);
	buf_free(&events->data);
}
