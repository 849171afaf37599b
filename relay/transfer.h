/* libcurl's transfers on the event loop, over connections that are kept alive. */
#ifndef LABRUN_RELAY_TRANSFER_H
#define LABRUN_RELAY_TRANSFER_H

#include <curl/curl.h>
#include <event2/event.h>

struct transfers;

struct transfer {
	CURL *curl;
	/* Called from the loop, with the transfer stopped. */
	void (*done)(void *context, CURLcode result);
	void *context;
};

struct transfers *transfers_new(struct event_base *base);
void transfers_free(struct transfers *transfers);
/* The transfer must stay where it is until it is done or stopped. */
void transfer_start(struct transfers *transfers, struct transfer *transfer);
/* Never from inside one of libcurl's callbacks. */
void transfer_stop(struct transfers *transfers, struct transfer *transfer);

#endif
