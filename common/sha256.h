/* SHA-256, always as 64 lower-case digits. */
#ifndef LABRUN_SHA256_H
#define LABRUN_SHA256_H

#include <openssl/sha.h>
#include <stdbool.h>
#include <stdint.h>

#include "common/error.h"

#define SHA256_HEX 65 /* with the NUL */

struct sha256 {
	SHA256_CTX state;
};

void sha256_begin(struct sha256 *hash);
void sha256_add(struct sha256 *hash, const void *data, size_t len);
/* Adds a string and its NUL, so that neighbouring fields cannot run together. */
void sha256_add_field(struct sha256 *hash, const char *text);
void sha256_end(struct sha256 *hash, char hex[SHA256_HEX]);

void sha256_bytes(const void *data, size_t len, char hex[SHA256_HEX]);
/* Each hashes to the end of the file. size may be NULL. */
int sha256_fd(int fd, char hex[SHA256_HEX], uint64_t *size, struct error *err);
int sha256_file(const char *path, char hex[SHA256_HEX], uint64_t *size, struct error *err);
/* Whether the text, which may be NULL, has the form of a hash. */
bool sha256_is_hex(const char *text);

#endif
