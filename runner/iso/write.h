/* A tree as the bytes of an ISO 9660 image with Rock Ridge. */
#ifndef LABRUN_RUNNER_ISO_WRITE_H
#define LABRUN_RUNNER_ISO_WRITE_H

#include "runner/iso/tree.h"

#define ISO_LABEL_MAX 32

/* Writes the image and hashes it, in one pass over the files. Thread-safe. */
int iso_write(const struct node *root, const char *label, int fd, char sha256[SHA256_HEX],
	      struct error *err);
/* Adds what decides an image's bytes, apart from its tree and label. */
void iso_add_version(struct sha256 *hash);

#endif
