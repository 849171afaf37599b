/* The body of one file's patch, as git writes it. */
#ifndef LABRUN_RUNNER_HUNKS_H
#define LABRUN_RUNNER_HUNKS_H

#include <stdio.h>

#include "common/buf.h"

/*
 * Writes the "@@" hunks between two texts. Time and memory are linear in their size: where the
 * search for common lines would cost more, a stretch is replaced whole, which is longer but as
 * right.
 */
void hunks_write_text(FILE *out, const struct buf *before, const struct buf *after);
/* Writes a "GIT binary patch" that holds the whole new content. */
int hunks_write_binary(FILE *out, const struct buf *after, struct error *err);

#endif
