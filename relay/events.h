/* Server-sent events, from bytes that come in pieces of any size. */
#ifndef LABRUN_RELAY_EVENTS_H
#define LABRUN_RELAY_EVENTS_H

#include "common/buf.h"

/* Start with { 0 }. */
struct events {
	struct buf raw;  /* of the event so far */
	struct buf data; /* its data lines, joined */
	size_t line;     /* where the unfinished line starts in raw */
	bool after_cr;
};

/* The raw bytes of all events, joined, are the stream. An event may have no data. */
typedef void event_visitor(const struct buf *raw, const struct buf *data, void *context);

void events_feed(struct events *events, const char *bytes, size_t len, event_visitor *visit,
		 void *context);
/* Visits a last event that has no blank line after it. */
void events_end(struct events *events, event_visitor *visit, void *context);
void events_free(struct events *events);

#endif
