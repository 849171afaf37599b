/* Building a base image with mmdebstrap, and the cache of built ones. */
#ifndef LABRUN_RUNNER_IMAGE_BUILD_H
#define LABRUN_RUNNER_IMAGE_BUILD_H

#include "runner/image/image.h"
#include "runner/image/recipe.h"

/* Fills an empty folder with an image and its manifest. */
int image_build(const struct recipe *recipe, const char *folder, struct error *err);

/* As image_ensure. With again, an image that is in the cache is built anew. */
int image_obtain(json_object *config, bool again, struct image *image, struct error *err);
/* Adds the ids of the images in the cache. */
int image_cache_list(struct strlist *ids, struct error *err);
/* Where the image with this id is, or would be. The caller frees the result. */
char *image_cache_folder(const char *id, struct error *err);
int image_cache_remove(const char *id, struct error *err);

#endif
