/*
 * What a grant's earlier calls showed about token counts: of each conversation so far, and of the
 * encrypted reasoning and the stored answers that a client may send back.
 */
#ifndef LABRUN_RELAY_HISTORY_H
#define LABRUN_RELAY_HISTORY_H

#include "common/json.h"
#include "common/sha256.h"

/* Start with { 0 }. */
struct history {
	json_object *tokens; /* by hash */
};

/* Once the history is full it learns no more, which only makes later bounds looser. */
void history_learn(struct history *history, const char *hash, int64_t tokens);
/* -1 if the hash is not known. */
int64_t history_recall(const struct history *history, const char *hash);
void history_free(struct history *history);

/* Hashes the parts of a prompt in turn, and counts no fewer bytes than they have as JSON. */
struct digest {
	struct sha256 hash;
	int64_t bytes;
	int64_t unhashed; /* the part of bytes that clients change from call to call, such as cache
			     marks */
};

void digest_begin(struct digest *digest);
void digest_add(struct digest *digest, const char *key, json_object *value);
/* The hash of all so far. More can be added afterwards. */
void digest_peek(const struct digest *digest, char hash[SHA256_HEX]);

#endif
