/* git's binary patch: the content through zlib, in lines of base 85. */
#include <stdint.h>
#include <zlib.h>

#include "runner/evidence/hunks.h"

#define LINE_BYTES 52

static void
write_line(FILE *out, const unsigned char *bytes, size_t len)
{
	static const char digits[] = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"
				     "abcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~";

	fputc((int)(len <= 26 ? 'A' + len - 1 : 'a' + len - 27), out);
	for (size_t at = 0; at < len; at += 4) {
		uint32_t word = 0;
		char group[5];

		for (size_t i = at; i < at + 4; i++)
			word = word << 8 | (i < len ? bytes[i] : 0);
		for (size_t i = sizeof(group); i--; word /= 85)
			group[i] = digits[word % 85];
		fwrite(group, 1, sizeof(group), out);
	}
	fputc('\n', out);
}

int
hunks_write_binary(FILE *out, const struct buf *after, struct error *err)
{
	uLongf len = compressBound(after->len);
	cleanup_free unsigned char *packed = xcalloc(len, 1);

	if (compress2(packed, &len, (const Bytef *)buf_str(after), after->len, Z_BEST_SPEED) !=
	    Z_OK)
		return error_set(err, "zlib could not compress it");
	fprintf(out, "GIT binary patch\nliteral %zu\n", after->len);
	for (size_t at = 0; at < len; at += LINE_BYTES)
		write_line(out, packed + at, len - at < LINE_BYTES ? len - at : LINE_BYTES);
	fputc('\n', out);
	return 0;
}
