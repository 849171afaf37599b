/* The cache of built images: a folder for each recipe's id. */
#include "runner/image/image.h"

#include <stdio.h>
#include <string.h>

#include "common/fs.h"
#include "common/log.h"
#include "common/paths.h"
#include "runner/image/build.h"
#include "runner/image/manifest.h"

char *
image_cache_folder(const char *id, struct error *err)
{
	cleanup_free char *images = paths_cache("images", err);

	return images ? path_join(images, id) : NULL;
}

int
image_cache_list(struct strlist *ids, struct error *err)
{
	cleanup_free char *images = paths_cache("images", err);
	cleanup_strlist struct strlist names = { 0 };

	if (!images || fs_list(images, &names, err) < 0)
		return -1;
	for (size_t i = 0; i < names.count; i++) {
		size_t digits = strspn(names.items[i], "0123456789abcdef");

		if (digits == RECIPE_ID_SIZE - 1 && !names.items[i][digits])
			strlist_add(ids, names.items[i]);
	}
	return 0;
}

static int
lock_folder(const char *folder, struct error *err)
{
	cleanup_free char *path = xasprintf("%s.lock", folder);
	int lock = fs_lock(path, FS_LOCK_TRY, err);

	if (lock != FS_LOCK_BUSY)
		return lock;
	log_info("waiting for another labrun, which is at work on the base image");
	return fs_lock(path, 0, err);
}

int
image_cache_remove(const char *id, struct error *err)
{
	cleanup_free char *folder = image_cache_folder(id, err);
	cleanup_close int lock = folder ? lock_folder(folder, err) : -1;

	if (lock < 0)
		return -1;
	for (const char *const *suffix = STRINGS("", ".new", ".lock"); *suffix; suffix++) {
		cleanup_free char *path = xasprintf("%s%s", folder, *suffix);

		if (fs_remove(path, err) < 0)
			return -1;
	}
	return 0;
}

/* An image that is there stays until the new one is whole. */
static int
replace_folder(const struct recipe *recipe, const char *folder, struct error *err)
{
	cleanup_free char *fresh = xasprintf("%s.new", folder);
	struct error ignored;

	if (fs_remove(fresh, err) < 0 || fs_make_folder(fresh, 0755, err) < 0)
		return -1;
	if (image_build(recipe, fresh, err) < 0) {
		fs_remove(fresh, &ignored);
		return error_wrap(err, "build the base image");
	}
	if (fs_remove(folder, err) < 0)
		return -1;
	return rename(fresh, folder) < 0 ? error_errno(err, "rename %s", fresh) : 0;
}

static int
load_or_build(const struct recipe *recipe, bool again, struct image *image, struct error *err)
{
	cleanup_free char *folder = image_cache_folder(recipe->id, err);

	if (!folder)
		return -1;
	if (!again && manifest_load_image(folder, image, err) == 0)
		return 0;

	cleanup_close int lock = lock_folder(folder, err);
	if (lock < 0)
		return -1;
	if (!again && fs_exists(folder)) {
		if (manifest_load_image(folder, image, err) == 0)
			return 0;
		log_warn("the base image is damaged, and will be built again: %s", err->message);
	}
	if (replace_folder(recipe, folder, err) < 0)
		return -1;
	return manifest_load_image(folder, image, err);
}

int
image_obtain(json_object *config, bool again, struct image *image, struct error *err)
{
	cleanup_recipe struct recipe recipe = { 0 };

	*image = (struct image){ 0 };
	if (recipe_read(config, &recipe, err) < 0)
		return -1;
	if (!recipe.ready_made)
		return load_or_build(&recipe, again, image, err);
	if (again)
		return settings_error(recipe.ready_made, err,
				      "\"path\" names an image that labrun does not build here");

	cleanup_free char *path = settings_path(recipe.ready_made);
	if (manifest_load_image(path, image, err) < 0)
		return settings_error(recipe.ready_made, err, "%s", err->message);
	return 0;
}

int
image_ensure(json_object *config, struct image *image, struct error *err)
{
	return image_obtain(config, false, image, err);
}

int
image_find(json_object *config, struct image *image, struct error *err)
{
	cleanup_recipe struct recipe recipe = { 0 };

	*image = (struct image){ 0 };
	if (recipe_read(config, &recipe, err) < 0)
		return -1;
	if (recipe.ready_made)
		return image_ensure(config, image, err) < 0 ? -1 : 1;

	cleanup_free char *folder = image_cache_folder(recipe.id, err);
	return folder ? manifest_load_image(folder, image, err) == 0 : -1;
}

void
image_free(struct image *image)
{
	free(image->path);
	free(image->mirror);
	free(image->status_path);
	*image = (struct image){ 0 };
}
