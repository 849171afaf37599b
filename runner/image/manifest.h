/* An image's folder: the disk, a copy of its dpkg status, and the manifest that describes both. */
#ifndef LABRUN_RUNNER_IMAGE_MANIFEST_H
#define LABRUN_RUNNER_IMAGE_MANIFEST_H

#include "runner/image/image.h"
#include "runner/image/recipe.h"

#define IMAGE_DISK "image.qcow2"
#define IMAGE_STATUS "status"
#define IMAGE_MANIFEST "manifest.json"

/* Makes the manifest from the records that the recipe left in the folder, and removes those. */
int manifest_write(const char *folder, const struct recipe *recipe, struct error *err);
/* The caller releases the result. */
json_object *manifest_read(const char *folder, struct error *err);
/*
 * Checks an image against its manifest. path is its folder, or its disk. The disk is hashed only
 * if it is new to this controller, or has been written to since.
 */
int manifest_load_image(const char *path, struct image *image, struct error *err);

#endif
