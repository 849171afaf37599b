/* The base image that labrun builds: a stopped Debian 13 system in a qcow2 file. */
#ifndef LABRUN_RUNNER_IMAGE_H
#define LABRUN_RUNNER_IMAGE_H

#include "common/config.h"
#include "common/sha256.h"

struct image {
	char *path;
	char sha256[SHA256_HEX];
	uint64_t bytes;
	char *mirror;      /* the Debian mirror that it was built from */
	char *status_path; /* a copy of its /var/lib/dpkg/status */
};

/* Finds the image that the config asks for, and builds it, with progress, if it is missing. */
int image_ensure(json_object *config, struct image *image, struct error *err);
/* The same, but it never builds. Returns 1, 0 if the image is missing or damaged, or -1. */
int image_find(json_object *config, struct image *image, struct error *err);
/* Fails, with advice, if a program that a build needs is not installed. */
int image_check_programs(struct error *err);
/* Does nothing to a zeroed image. */
void image_free(struct image *image);

#endif
