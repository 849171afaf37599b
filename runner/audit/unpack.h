/* Compressed files and archives, which may be hostile. Nothing is written to disk. */
#ifndef LABRUN_RUNNER_UNPACK_H
#define LABRUN_RUNNER_UNPACK_H

#include "runner/audit/matcher.h"

#define UNPACKED_MAX (INT64_C(1) << 30)

/* Whether a file that starts with these bytes is gzip, bzip2, xz, zstd or zip. */
bool unpack_recognises(const char *start, size_t len);
/*
 * Gives the matcher each member of such a file, as far as it is whole and not encrypted. Fails
 * past UNPACKED_MAX bytes.
 */
int unpack_scan(int fd, const char *name, struct matcher *matcher, struct error *err);

#endif
