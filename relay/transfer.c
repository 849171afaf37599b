#include "relay/transfer.h"

#include "common/memory.h"
#include "relay/service.h"

#define IDLE_CONNECTIONS_MAX 256L

struct transfers {
	struct event_base *base;
	CURLM *multi;
	struct event *timer;
};

static void
on_ready(evutil_socket_t fd, short what, void *context)
{
	struct transfers *transfers = context;
	int mask =
		(what & EV_READ ? CURL_CSELECT_IN : 0) | (what & EV_WRITE ? CURL_CSELECT_OUT : 0);
	const CURLMsg *message;
	int count;

	curl_multi_socket_action(transfers->multi, what & EV_TIMEOUT ? CURL_SOCKET_TIMEOUT : fd,
				 mask, &count);
	while ((message = curl_multi_info_read(transfers->multi, &count))) {
		CURLcode result = message->data.result;
		char *pointer = NULL;

		curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &pointer);
		struct transfer *transfer = (void *)pointer;
		transfer_stop(transfers, transfer);
		transfer->done(transfer->context, result);
	}
}

static int
watch_socket(CURL *curl, curl_socket_t fd, int what, void *context, void *watcher)
{
	struct transfers *transfers = context;
	struct event *event = NULL;

	(void)curl;
	if (watcher)
		event_free(watcher);
	if (what != CURL_POLL_REMOVE) {
		int wanted =
			(what & CURL_POLL_IN ? EV_READ : 0) | (what & CURL_POLL_OUT ? EV_WRITE : 0);

		event = event_new(transfers->base, fd, (short)(wanted | EV_PERSIST), on_ready,
				  transfers);
		event_add(event, NULL);
	}
	curl_multi_assign(transfers->multi, fd, event);
	return 0;
}

static int
set_timer(CURLM *multi, long ms, void *context)
{
	struct transfers *transfers = context;

	(void)multi;
	if (ms < 0)
		evtimer_del(transfers->timer);
	else
		timer_set(transfers->timer, ms);
	return 0;
}

struct transfers *
transfers_new(struct event_base *base)
{
	struct transfers *transfers = xcalloc(1, sizeof(*transfers));

	*transfers = (struct transfers){ base, curl_multi_init(),
					 evtimer_new(base, on_ready, transfers) };
	if (!transfers->multi || !transfers->timer)
		abort();
	curl_multi_setopt(transfers->multi, CURLMOPT_SOCKETFUNCTION, watch_socket);
	curl_multi_setopt(transfers->multi, CURLMOPT_SOCKETDATA, transfers);
	curl_multi_setopt(transfers->multi, CURLMOPT_TIMERFUNCTION, set_timer);
	curl_multi_setopt(transfers->multi, CURLMOPT_TIMERDATA, transfers);
	curl_multi_setopt(transfers->multi, CURLMOPT_MAXCONNECTS, IDLE_CONNECTIONS_MAX);
	return transfers;
}

void
transfers_free(struct transfers *transfers)
{
	if (!transfers)
		return;
	curl_multi_cleanup(transfers->multi);
	event_free(transfers->timer);
	free(transfers);
}

void
transfer_start(struct transfers *transfers, struct transfer *transfer)
{
	curl_easy_setopt(transfer->curl, CURLOPT_PRIVATE, transfer);
	if (curl_multi_add_handle(transfers->multi, transfer->curl) != CURLM_OK)
		abort();
}

void
transfer_stop(struct transfers *transfers, struct transfer *transfer)
{
	curl_multi_remove_handle(transfers->multi, transfer->curl);
}
