/* Text from outside: encodings, terminals, numbers and near misses. */
#ifndef LABRUN_TEXT_H
#define LABRUN_TEXT_H

#include <stdbool.h>
#include <stdint.h>

#include "common/buf.h"

/* Equality in which NULL equals only NULL. */
bool text_equal(const char *a, const char *b);
bool text_starts(const char *text, const char *prefix);
bool text_ends(const char *text, const char *suffix);

/* Reads one character, and returns its length; 0 if the bytes are not well-formed UTF-8. */
size_t text_decode(const char *text, size_t len, uint32_t *code);
bool text_is_utf8(const char *text, size_t len);
/* True for well-formed UTF-8 with no control character, line break or change of direction. */
bool text_is_plain(const char *text, size_t len);
/* Appends the text with U+FFFD in place of each byte that is not UTF-8. */
void text_add_utf8(struct buf *out, const char *text, size_t len);
/* Appends the text for a terminal: all that is not plain, but for \n and \t, becomes \xNN. */
void text_add_printable(struct buf *out, const char *text, size_t len);
/* The same for one line, so \n and \t are escaped too. The caller frees the result. */
char *text_printable_line(const char *text) NEVER_NULL;
/* Turns a text file as an editor saved it (BOM, UTF-16, CR LF) into UTF-8 with LF. */
void text_normalise(struct buf *text);

/* Each takes the whole string or fails. Infinities and NaN fail. */
bool text_to_int(const char *text, int64_t *value);
bool text_to_double(const char *text, double *value);

/* The candidate that the word most likely misspells, or NULL. The vector ends with NULL. */
const char *text_nearest(const char *word, const char *const *candidates);

#endif
