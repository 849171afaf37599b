/* Bytes as ASCII: hexadecimal and base64. */
#ifndef LABRUN_ENCODE_H
#define LABRUN_ENCODE_H

#include "common/buf.h"

/* Writes 2 * len lower-case digits and a NUL. */
void hex_encode(char *out, const void *data, size_t len);
/* Fills out with size - 1 random digits and a NUL. */
void hex_random(char *out, size_t size);

void base64_encode(struct buf *out, const void *data, size_t len);
/* Appends the bytes. False if the text is not padded base64, or out is full. */
bool base64_decode(struct buf *out, const char *text, size_t len);

#endif
