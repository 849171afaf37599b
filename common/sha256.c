/* The EVP interface would link all of libcrypto into the static guest program. */
#define OPENSSL_SUPPRESS_DEPRECATED

#include "common/sha256.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "common/encode.h"

void
sha256_begin(struct sha256 *hash)
{
	SHA256_Init(&hash->state);
}

void
sha256_add(struct sha256 *hash, const void *data, size_t len)
{
	SHA256_Update(&hash->state, data, len);
}

void
sha256_add_field(struct sha256 *hash, const char *text)
{
	sha256_add(hash, text, strlen(text) + 1);
}

void
sha256_end(struct sha256 *hash, char hex[SHA256_HEX])
{
	unsigned char digest[SHA256_DIGEST_LENGTH];

	SHA256_Final(digest, &hash->state);
	hex_encode(hex, digest, sizeof(digest));
}

void
sha256_bytes(const void *data, size_t len, char hex[SHA256_HEX])
{
	struct sha256 hash;

	sha256_begin(&hash);
	sha256_add(&hash, data, len);
	sha256_end(&hash, hex);
}

int
sha256_fd(int fd, char hex[SHA256_HEX], uint64_t *size, struct error *err)
{
	struct sha256 hash;
	char block[65536];
	uint64_t total = 0;
	ssize_t got;

	sha256_begin(&hash);
	while ((got = read(fd, block, sizeof(block))) != 0) {
		if (got < 0 && errno == EINTR)
			continue;
		if (got < 0)
			return error_errno(err, "read");
		sha256_add(&hash, block, (size_t)got);
		total += (uint64_t)got;
	}
	sha256_end(&hash, hex);
	if (size)
		*size = total;
	return 0;
}

int
sha256_file(const char *path, char hex[SHA256_HEX], uint64_t *size, struct error *err)
{
	cleanup_close int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);

	if (fd < 0)
		return error_errno(err, "%s", path);
	return sha256_fd(fd, hex, size, err) < 0 ? error_wrap(err, "%s", path) : 0;
}

bool
sha256_is_hex(const char *text)
{
	return text && strspn(text, "0123456789abcdef") == SHA256_HEX - 1 && !text[SHA256_HEX - 1];
}
