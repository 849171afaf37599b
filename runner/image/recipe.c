#include "runner/image/recipe.h"

#include <ctype.h>
#include <string.h>

#include "common/fs.h"
#include "common/paths.h"
#include "common/sha256.h"
#include "common/text.h"

#define PACKAGE_LETTERS "abcdefghijklmnopqrstuvwxyz0123456789+-."

static const struct setting table[] = {
	{ .name = "mirror", .type = SETTING_STRING },
	{ .name = "keyring", .type = SETTING_STRING },
	{ .name = "packages", .type = SETTING_STRINGS },
	{ .name = "path", .type = SETTING_STRING },
	{ 0 },
};

static int
read_mirror(json_object *setting, struct recipe *recipe, struct error *err)
{
	const char *url = json_as_str(setting);

	if (!url)
		return 0;
	size_t len = strlen(url);
	if (!(text_starts(url, "http://") || text_starts(url, "https://")) || strchr(url, ' ') ||
	    !text_is_plain(url, len))
		return settings_error(setting, err,
				      "\"mirror\" must be the http:// or https:// URL of a Debian "
				      "archive, with no space in it");
	while (url[len - 1] == '/')
		len--;
	recipe->mirror = xstrndup(url, len);
	return 0;
}

static int
read_extra_packages(json_object *setting, struct recipe *recipe, struct error *err)
{
	json_each (item, setting) {
		const char *name = json_object_get_string(item);

		if (!isalnum((unsigned char)name[0]) || name[strspn(name, PACKAGE_LETTERS)])
			return settings_error(setting, err, "\"%s\" is not a Debian package's name",
					      name);
		strlist_add(&recipe->extra_packages, name);
	}
	strlist_sort(&recipe->extra_packages);
	return 0;
}

static int
read_packages(struct recipe *recipe, struct error *err)
{
	cleanup_free char *path = path_join(recipe->folder, "packages.txt");
	cleanup_buf struct buf text = { 0 };
	char *rest = NULL;

	if (fs_read(path, SETTINGS_FILE_MAX, &text, err) < 0)
		return -1;
	buf_add_char(&text, '\n');
	for (char *name = strtok_r(text.data, "\n", &rest); name;
	     name = strtok_r(NULL, "\n", &rest))
		strlist_add(&recipe->packages, name);
	strlist_add_all(&recipe->packages, strlist_vector(&recipe->extra_packages));
	strlist_sort(&recipe->packages);
	return 0;
}

static int
hash_file(const struct fs_entry *entry, void *hash, struct error *err)
{
	char content[SHA256_HEX];

	if (sha256_file(entry->path, content, NULL, err) < 0)
		return -1;
	sha256_add_field(hash, entry->relative);
	sha256_add_field(hash, content);
	return 0;
}

static int
set_id(struct recipe *recipe, struct error *err)
{
	cleanup_free char *packages = strlist_join(&recipe->packages, ",");
	char hex[SHA256_HEX];
	struct sha256 hash;

	sha256_begin(&hash);
	sha256_add_field(&hash, RECIPE_SUITE " " RECIPE_ARCHITECTURE);
	sha256_add_field(&hash, recipe->mirror ? recipe->mirror : "");
	sha256_add_field(&hash, packages);
	if (fs_walk(recipe->folder, hash_file, &hash, err) < 0)
		return -1;
	sha256_end(&hash, hex);
	memcpy(recipe->id, hex, RECIPE_ID_SIZE - 1);
	return 0;
}

int
recipe_read(json_object *config, struct recipe *recipe, struct error *err)
{
	json_object *group = json_get(config, "image");
	json_object *keyring = json_get(group, "keyring");

	*recipe = (struct recipe){ .ready_made = json_get(group, "path") };
	if (settings_check(group, table, err) < 0)
		return -1;
	if (recipe->ready_made && json_object_object_length(group) > 1)
		return settings_error(recipe->ready_made, err,
				      "\"path\" names an image that is already built, so no other "
				      "setting of \"image\" can go with it");
	if (recipe->ready_made)
		return 0;

	recipe->folder = paths_data("runner/image/recipe");
	recipe->keyring = keyring ? settings_path(keyring) : NULL;
	if (keyring && !fs_is_file(recipe->keyring))
		return settings_error(keyring, err, "the keyring %s is missing", recipe->keyring);
	if (read_mirror(json_get(group, "mirror"), recipe, err) < 0 ||
	    read_extra_packages(json_get(group, "packages"), recipe, err) < 0 ||
	    read_packages(recipe, err) < 0)
		return -1;
	return set_id(recipe, err);
}

void
recipe_free(struct recipe *recipe)
{
	free(recipe->folder);
	free(recipe->mirror);
	free(recipe->keyring);
	strlist_free(&recipe->packages);
	strlist_free(&recipe->extra_packages);
}
