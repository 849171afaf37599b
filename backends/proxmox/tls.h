/*
 * Trust by fingerprint. Proxmox shows a certificate's fingerprint, and libcurl pins a public key,
 * so the one is turned into the other by a handshake over which nothing is sent.
 */
#ifndef LABRUN_PROXMOX_TLS_H
#define LABRUN_PROXMOX_TLS_H

#include <curl/curl.h>

#include "backends/proxmox/call.h"

#define FINGERPRINT_SIZE 96

struct certificate {
	char fingerprint[FINGERPRINT_SIZE]; /* AB:CD:... */
	char pin[64];                       /* for CURLOPT_PINNEDPUBLICKEY */
};

/* Takes a SHA-256 fingerprint in either case, with or without colons. */
bool tls_parse_fingerprint(const char *text, char fingerprint[FINGERPRINT_SIZE]);
/* Reads, without trusting it, the certificate at the handle's URL. The handle is then spent. */
CURLcode tls_peek(CURL *curl, struct certificate *certificate);

#endif
