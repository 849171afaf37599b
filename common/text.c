#include "common/text.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <string.h>

bool
text_equal(const char *a, const char *b)
{
	return a && b ? strcmp(a, b) == 0 : a == b;
}

bool
text_starts(const char *text, const char *prefix)
{
	return strncmp(text, prefix, strlen(prefix)) == 0;
}

bool
text_ends(const char *text, const char *suffix)
{
	size_t len = strlen(text);
	size_t tail = strlen(suffix);

	return len >= tail && strcmp(text + len - tail, suffix) == 0;
}

size_t
text_decode(const char *text, size_t len, uint32_t *code)
{
	static const uint32_t least[] = { 0, 0, 0x80, 0x800, 0x10000 };
	const unsigned char *bytes = (const unsigned char *)text;

	if (!len)
		return 0;
	*code = bytes[0];
	if (*code < 0x80)
		return 1;
	size_t size = *code >= 0xf0 ? 4 : *code >= 0xe0 ? 3 : 2;
	if (*code < 0xc2 || *code > 0xf4 || size > len)
		return 0;
	*code &= 0x7fU >> size;
	for (size_t i = 1; i < size; i++) {
		if ((bytes[i] & 0xc0) != 0x80)
			return 0;
		*code = *code << 6 | (bytes[i] & 0x3f);
	}
	if (*code < least[size] || *code > 0x10ffff || (*code >= 0xd800 && *code <= 0xdfff))
		return 0;
	return size;
}

static bool
is_plain(uint32_t code)
{
	return code >= 0x20 && !(code >= 0x7f && code <= 0x9f) &&
	       !(code >= 0x2028 && code <= 0x202e) && !(code >= 0x2066 && code <= 0x2069);
}

/* The length of the longest start of the text that is UTF-8, and plain if that is asked for. */
static size_t
span(const char *text, size_t len, bool plain)
{
	size_t at = 0;

	while (at < len) {
		uint64_t eight;

		if (!plain && len - at >= sizeof(eight)) {
			memcpy(&eight, text + at, sizeof(eight));
			if (!(eight & 0x8080808080808080)) {
				at += sizeof(eight);
				continue;
			}
		}

		uint32_t code = (unsigned char)text[at];
		size_t size = code < 0x80 ? 1 : text_decode(text + at, len - at, &code);

		if (!size || (plain && !is_plain(code)))
			break;
		at += size;
	}
	return at;
}

bool
text_is_utf8(const char *text, size_t len)
{
	return span(text, len, false) == len;
}

bool
text_is_plain(const char *text, size_t len)
{
	return span(text, len, true) == len;
}

void
text_add_utf8(struct buf *out, const char *text, size_t len)
{
	for (size_t at = 0; at < len; at++) {
		size_t good = span(text + at, len - at, false);

		buf_add(out, text + at, good);
		at += good;
		if (at < len)
			buf_add_str(out, "\xef\xbf\xbd");
	}
}

static void
add_printable(struct buf *out, const char *text, size_t len, bool lines)
{
	for (size_t at = 0; at < len; at++) {
		size_t good = span(text + at, len - at, true);

		buf_add(out, text + at, good);
		at += good;
		if (at == len)
			break;
		if (lines && (text[at] == '\n' || text[at] == '\t'))
			buf_add_char(out, text[at]);
		else
			buf_printf(out, "\\x%02x", (unsigned char)text[at]);
	}
}

void
text_add_printable(struct buf *out, const char *text, size_t len)
{
	add_printable(out, text, len, true);
}

char *
text_printable_line(const char *text)
{
	struct buf out = { 0 };

	add_printable(&out, text, strlen(text), false);
	return buf_take(&out);
}

static void
add_code(struct buf *out, uint32_t code)
{
	static const unsigned char lead[] = { 0x00, 0xc0, 0xe0, 0xf0 };
	int more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);

	buf_add_char(out, (char)(lead[more] | code >> (6 * more)));
	while (more--)
		buf_add_char(out, (char)(0x80 | ((code >> (6 * more)) & 0x3f)));
}

static void
from_utf16(struct buf *text, bool big_endian)
{
	const unsigned char *bytes = (const unsigned char *)text->data;
	struct buf out = { 0 };
	uint32_t high = 0;

	for (size_t i = 0; i + 1 < text->len; i += 2) {
		uint32_t unit = (uint32_t)bytes[i + !big_endian] << 8 | bytes[i + big_endian];

		if ((unit & 0xfc00) == 0xd800) {
			high = unit;
			continue;
		}
		if ((unit & 0xfc00) == 0xdc00)
			unit = high ? 0x10000 + ((high & 0x3ff) << 10) + (unit & 0x3ff) : 0xfffd;
		add_code(&out, unit);
		high = 0;
	}
	buf_free(text);
	*text = out;
}

void
text_normalise(struct buf *text)
{
	if (text_starts(buf_str(text), "\xff\xfe") || text_starts(buf_str(text), "\xfe\xff"))
		from_utf16(text, text->data[0] == '\xfe');
	if (text_starts(buf_str(text), "\xef\xbb\xbf"))
		buf_drop(text, 3);

	size_t kept = 0;
	for (size_t i = 0; i < text->len; i++) {
		if (text->data[i] != '\r')
			text->data[kept++] = text->data[i];
		else if (text->data[i + 1] != '\n')
			text->data[kept++] = '\n';
	}
	buf_truncate(text, kept);
}

bool
text_to_int(const char *text, int64_t *value)
{
	char *end;

	errno = 0;
	*value = strtoll(text, &end, 10);
	return end != text && !*end && !errno;
}

bool
text_to_double(const char *text, double *value)
{
	char *end;

	*value = strtod(text, &end);
	return end != text && !*end && isfinite(*value);
}

enum {
	LONGEST_WORD = 64
};

/* Edit distance without regard to case, in which swapping two neighbours is one edit. */
static size_t
distance(const char *a, size_t rows, const char *b, size_t columns)
{
	unsigned char cost[LONGEST_WORD + 1][LONGEST_WORD + 1] = { { 0 } };

	for (size_t i = 0; i <= rows; i++) {
		for (size_t j = 0; j <= columns; j++) {
			if (!i || !j) {
				cost[i][j] = (unsigned char)(i + j);
				continue;
			}
			int best = cost[i - 1][j - 1] + (tolower((unsigned char)a[i - 1]) !=
							 tolower((unsigned char)b[j - 1]));
			if (cost[i - 1][j] + 1 < best)
				best = cost[i - 1][j] + 1;
			if (cost[i][j - 1] + 1 < best)
				best = cost[i][j - 1] + 1;
			if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1] &&
			    cost[i - 2][j - 2] + 1 < best)
				best = cost[i - 2][j - 2] + 1;
			cost[i][j] = (unsigned char)best;
		}
	}
	return cost[rows][columns];
}

const char *
text_nearest(const char *word, const char *const *candidates)
{
	size_t len = strlen(word);
	size_t best = len / 3 + 2;
	const char *nearest = NULL;

	for (; len <= LONGEST_WORD && *candidates; candidates++) {
		size_t other = strlen(*candidates);
		size_t edits =
			other <= LONGEST_WORD ? distance(word, len, *candidates, other) : best;

		if (edits < best && edits < len) {
			best = edits;
			nearest = *candidates;
		}
	}
	return nearest;
}
