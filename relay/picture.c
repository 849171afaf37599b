#include "relay/picture.h"

#include <string.h>

#include "common/encode.h"

#define HEADER 30
#define JPEG_SEGMENTS_MAX 1024

/* Reads up to HEADER bytes at an offset of the decoded file. Past its end they are zero. */
static bool
read_at(const char *base64, size_t len, size_t offset, unsigned char out[HEADER])
{
	cleanup_buf struct buf bytes = { 0 };
	size_t start = offset / 3 * 4;
	size_t skip = offset % 3;

	if (start >= len)
		return false;
	size_t count = (len - start < 44 ? len - start : 44) / 4 * 4;
	if (!base64_decode(&bytes, base64 + start, count) || bytes.len <= skip)
		return false;
	memset(out, 0, HEADER);
	memcpy(out, bytes.data + skip, bytes.len - skip < HEADER ? bytes.len - skip : HEADER);
	return true;
}

static int64_t
big_endian(const unsigned char *bytes, int count)
{
	int64_t value = 0;

	for (int i = 0; i < count; i++)
		value = value << 8 | bytes[i];
	return value;
}

static int64_t
little_endian(const unsigned char *bytes, int count)
{
	int64_t value = 0;

	while (count--)
		value = value << 8 | bytes[count];
	return value;
}

static struct picture
measure_jpeg(const char *base64, size_t len)
{
	unsigned char segment[HEADER];
	size_t offset = 2;

	for (int i = 0; i < JPEG_SEGMENTS_MAX && read_at(base64, len, offset, segment); i++) {
		unsigned char kind = segment[1];

		/* Only segments that have a length may come first; others would hide the real
		 * frame. */
		if (segment[0] != 0xff || kind < 0xc0 || kind == 0xff ||
		    (kind >= 0xd0 && kind <= 0xda))
			break;
		if (kind <= 0xcf && kind != 0xc4 && kind != 0xc8 && kind != 0xcc)
			return (struct picture){ big_endian(segment + 7, 2),
						 big_endian(segment + 5, 2) };
		offset += 2 + (size_t)big_endian(segment + 2, 2);
	}
	return (struct picture){ 0 };
}

static struct picture
measure_webp(const unsigned char *header)
{
	int64_t packed = little_endian(header + 21, 4);

	switch (header[15]) {
	case 'X':
		return (struct picture){ little_endian(header + 24, 3) + 1,
					 little_endian(header + 27, 3) + 1 };
	case 'L':
		return (struct picture){ (packed & 0x3fff) + 1, (packed >> 14 & 0x3fff) + 1 };
	default:
		return (struct picture){ little_endian(header + 26, 2) & 0x3fff,
					 little_endian(header + 28, 2) & 0x3fff };
	}
}

bool
picture_measure(const char *base64, size_t len, struct picture *picture)
{
	unsigned char header[HEADER];

	*picture = (struct picture){ 0 };
	if (!read_at(base64, len, 0, header))
		return false;
	if (memcmp(header, "\x89PNG", 4) == 0 && memcmp(header + 12, "IHDR", 4) == 0)
		*picture =
			(struct picture){ big_endian(header + 16, 4), big_endian(header + 20, 4) };
	else if (memcmp(header, "GIF8", 4) == 0)
		*picture = (struct picture){ little_endian(header + 6, 2),
					     little_endian(header + 8, 2) };
	else if (memcmp(header, "RIFF", 4) == 0 && memcmp(header + 8, "WEBPVP8", 7) == 0)
		*picture = measure_webp(header);
	else if (memcmp(header, "\xff\xd8", 2) == 0)
		*picture = measure_jpeg(base64, len);
	return picture->width && picture->height;
}
