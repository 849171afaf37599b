/* Where the relay listens: a Unix socket, or TCP with or without TLS. */
#ifndef LABRUN_RELAY_LISTENER_H
#define LABRUN_RELAY_LISTENER_H

#include <event2/http.h>
#include <openssl/ssl.h>

#include "relay/service.h"

/* Start with { 0 }. */
struct listener {
	struct evhttp *http;
	SSL_CTX *tls;
	char *socket_path; /* to remove in the end; or NULL */
	char *bound;       /* HOST:PORT, with the port that was chosen; NULL for a Unix socket */
};

/* Listens at service->address. Beyond loopback that needs TLS and an admin token. */
int listener_open(struct listener *listener, struct service *service, json_object *config,
		  struct error *err);
void listener_close(struct listener *listener);

#endif
