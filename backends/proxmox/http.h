/* Single HTTPS requests to the API, over verified connections that are kept alive. Thread-safe. */
#ifndef LABRUN_PROXMOX_HTTP_H
#define LABRUN_PROXMOX_HTTP_H

#include "backends/proxmox/call.h"
#include "common/buf.h"

#define HTTP_ANSWER_MAX (16 << 20)
#define HTTP_REASON_SIZE 512

struct http;

/* The strings must outlive the client. */
struct http_address {
	const char *url;
	const char *token_id;
	const char *secret;
	const char *fingerprint; /* this and the next two may be NULL */
	const char *ca_file;
	const char *tls_name;
	int64_t timeout_s; /* how long a request may make no progress */
};

struct http_upload {
	const struct labrun_file *file;
	const char *content; /* the storage's content type */
	const char *name;
};

struct http_request {
	const char *method;
	const char *target; /* below /api2/json, with its query */
	const char *json;   /* the body, or NULL */
	const struct http_upload *upload;
};

struct http_answer {
	long status;
	char reason[HTTP_REASON_SIZE]; /* of the status line */
	struct buf body;               /* the caller frees it; its overflow mark may be set */
};

struct http *http_open(const struct labrun_host *host, const struct http_address *address,
		       struct labrun_call *call);
/* NULL is allowed. */
void http_close(struct http *http);
/* HOST:PORT. */
const char *http_authority(const struct http *http);
/* Sends a request at most once. Fails only if no answer came, whatever its status. */
int http_send(struct http *http, const struct http_request *request, struct http_answer *answer,
	      struct labrun_call *call);
/* Text as one part of a path or a query. The caller frees the result. */
char *http_escape(const char *text) NEVER_NULL;

#endif
