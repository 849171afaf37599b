/* The size of an image, from its header. */
#ifndef LABRUN_RELAY_PICTURE_H
#define LABRUN_RELAY_PICTURE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct picture {
	int64_t width, height;
};

/* Takes a PNG, JPEG, GIF or WebP file in base64, and decodes only the bytes that it needs. */
bool picture_measure(const char *base64, size_t len, struct picture *picture);

#endif
