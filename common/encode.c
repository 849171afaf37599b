#include "common/encode.h"

#include <stdint.h>
#include <sys/random.h>

static const char digits[] = "0123456789abcdef";
static const char alphabet[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

void
hex_encode(char *out, const void *data, size_t len)
{
	const unsigned char *bytes = data;

	for (size_t i = 0; i < len; i++) {
		*out++ = digits[bytes[i] >> 4];
		*out++ = digits[bytes[i] & 15];
	}
	*out = '\0';
}

void
hex_random(char *out, size_t size)
{
	/* getentropy fails only past 256 bytes. */
	if (getentropy(out, size - 1) < 0)
		abort();
	for (size_t i = 0; i + 1 < size; i++)
		out[i] = digits[out[i] & 15];
	out[size - 1] = '\0';
}

void
base64_encode(struct buf *out, const void *data, size_t len)
{
	const unsigned char *bytes = data;
	char block[4096];
	size_t used = 0;

	for (size_t i = 0; i < len; i += 3) {
		size_t left = len - i;
		uint32_t group = (uint32_t)bytes[i] << 16 | (left > 1 ? bytes[i + 1] << 8 : 0) |
				 (left > 2 ? bytes[i + 2] : 0);

		block[used++] = alphabet[group >> 18];
		block[used++] = alphabet[group >> 12 & 63];
		block[used++] = (char)(left > 1 ? alphabet[group >> 6 & 63] : '=');
		block[used++] = (char)(left > 2 ? alphabet[group & 63] : '=');
		if (used == sizeof(block)) {
			buf_add(out, block, used);
			used = 0;
		}
	}
	buf_add(out, block, used);
}

static int
sextet(char c)
{
	if (c >= 'A' && c <= 'Z')
		return c - 'A';
	if (c >= 'a' && c <= 'z')
		return c - 'a' + 26;
	if (c >= '0' && c <= '9')
		return c - '0' + 52;
	return c == '+' ? 62 : c == '/' ? 63 : -1;
}

bool
base64_decode(struct buf *out, const char *text, size_t len)
{
	char block[4096];
	size_t used = 0;
	uint32_t bits = 0;
	int held = 0;

	if (len % 4)
		return false;
	for (int padding = 0; padding < 2 && len && text[len - 1] == '='; padding++)
		len--;
	for (size_t i = 0; i < len; i++) {
		int value = sextet(text[i]);

		if (value < 0)
			return false;
		bits = bits << 6 | (uint32_t)value;
		held += 6;
		if (held < 8)
			continue;
		held -= 8;
		block[used++] = (char)(bits >> held);
		if (used == sizeof(block)) {
			if (!buf_add(out, block, used))
				return false;
			used = 0;
		}
	}
	return buf_add(out, block, used);
}
