#include "runner/packages/origins.h"

#include <string.h>
#include <time.h>

#include "common/fs.h"
#include "common/paths.h"
#include "common/text.h"

#define DEBIAN_MIRROR "http://deb.debian.org/debian"
#define DEBIAN_SNAPSHOT "https://snapshot.debian.org/archive"
#define ABANDONED_SECONDS ((time_t)24 * 3600)
#define WORD_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-+/"

static const struct setting repository_table[] = {
	{ .name = "name", .type = SETTING_STRING, .required = true },
	{ .name = "url", .type = SETTING_STRING, .required = true },
	{ .name = "keyring", .type = SETTING_STRING, .required = true },
	{ .name = "suites", .type = SETTING_STRINGS, .required = true },
	{ .name = "components", .type = SETTING_STRINGS },
	{ 0 },
};

static const struct setting table[] = {
	{ .name = "mirror", .type = SETTING_STRING },
	{ .name = "security_mirror", .type = SETTING_STRING },
	{ .name = "snapshot", .type = SETTING_STRING },
	{ .name = "suites", .type = SETTING_STRINGS },
	{ .name = "components", .type = SETTING_STRINGS },
	{ .name = "keyring", .type = SETTING_STRING },
	{ .name = "repositories", .type = SETTING_GROUPS, .members = repository_table },
	{ .name = "proxy", .type = SETTING_STRING },
	{ .name = "ca_file", .type = SETTING_STRING },
	{ .name = "resolver", .type = SETTING_STRING, .choices = STRINGS("auto", "vm") },
	{ .name = "pip_index", .type = SETTING_STRING },
	{ .name = "python", .type = SETTING_STRING },
	{ 0 },
};

static int
check_url(json_object *value, struct error *err)
{
	const char *url = json_as_str(value);

	if (url && !text_starts(url, "http://") && !text_starts(url, "https://") &&
	    !text_starts(url, "file:/"))
		return settings_error(value, err, "a URL starts with http://, https:// or file:/");
	return 0;
}

static int
check_words(json_object *group, const char *key, struct error *err)
{
	json_object *words = json_get(group, key);

	if (words && !json_count(words))
		return settings_error(words, err, "\"%s\" is empty", key);
	json_each (item, words) {
		const char *word = json_as_str(item);

		if (word[strspn(word, WORD_CHARACTERS)] || !path_is_inside(word))
			return settings_error(words, err, "\"%s\" cannot be one of the %s", word,
					      key);
	}
	return 0;
}

static int
check_group(json_object *group, struct error *err)
{
	static const char *const urls[] = { "url", "mirror", "security_mirror", "pip_index" };

	for (size_t i = 0; i < COUNT_OF(urls); i++)
		if (check_url(json_get(group, urls[i]), err) < 0)
			return -1;
	if (*json_str_or(group, "snapshot", "") && check_url(json_get(group, "snapshot"), err) < 0)
		return -1;
	return check_words(group, "suites", err) < 0 ? -1 : check_words(group, "components", err);
}

static char *
without_slash(const char *url)
{
	size_t len = strlen(url);

	while (len && url[len - 1] == '/')
		len--;
	return xstrndup(url, len);
}

static struct repository *
add_repository(struct origins *origins, const char *name, const char *url, json_object *group)
{
	struct repository *added = &origins->repositories[origins->count++];

	added->name = xstrdup(name);
	added->url = without_slash(url);
	if (json_get(group, "keyring"))
		added->keyring = settings_path(json_get(group, "keyring"));
	json_to_strlist(json_get(group, "components"), &added->components);
	if (!added->components.count)
		strlist_add(&added->components, "main");
	return added;
}

/* Debian keeps its security suites in an archive of their own, which mirrors put next door. */
static void
add_debian(struct origins *origins, const char *image_mirror)
{
	json_object *group = origins->settings;
	const char *url = json_str_or(group, "mirror", image_mirror ? image_mirror : DEBIAN_MIRROR);
	struct repository *debian = add_repository(origins, "debian", url, group);
	cleanup_free char *next_door = xasprintf(
		"%s-security", text_ends(debian->url, "/debian") ? debian->url : DEBIAN_MIRROR);
	struct repository *security =
		add_repository(origins, "debian-security",
			       json_str_or(group, "security_mirror", next_door), group);
	cleanup_free char *snapshot =
		without_slash(json_str_or(group, "snapshot", DEBIAN_SNAPSHOT));
	cleanup_strlist struct strlist suites = { 0 };

	if (*snapshot) {
		debian->snapshot = path_join(snapshot, debian->name);
		security->snapshot = path_join(snapshot, security->name);
	}
	json_to_strlist(json_get(group, "suites"), &suites);
	if (!suites.count)
		strlist_add_all(&suites, STRINGS("trixie", "trixie-updates", "trixie-security"));
	for (size_t i = 0; i < suites.count; i++)
		strlist_add(text_ends(suites.items[i], "-security") ? &security->suites
								    : &debian->suites,
			    suites.items[i]);
}

static char *
new_folder(const char *parent, struct error *err)
{
	cleanup_free char *folder = path_join(parent, "XXXXXX");

	if (mkdtemp(folder))
		return steal(folder);
	error_errno(err, "make a folder in %s", parent);
	return NULL;
}

/* A process that was killed leaves its folder behind. */
static void
remove_abandoned(const char *parent)
{
	cleanup_strlist struct strlist names = { 0 };
	struct error ignored;

	fs_list(parent, &names, &ignored);
	for (size_t i = 0; i < names.count; i++) {
		cleanup_free char *path = path_join(parent, names.items[i]);
		struct stat info;

		if (lstat(path, &info) == 0 && time(NULL) - info.st_mtime > ABANDONED_SECONDS)
			fs_remove(path, &ignored);
	}
}

int
origins_open(json_object *config, const char *image_mirror, struct origins *origins,
	     struct error *err)
{
	json_object *group = json_get(config, "packages");
	json_object *extras = json_get(group, "repositories");

	*origins = (struct origins){ .settings = group };
	if (settings_check(group, table, err) < 0 || check_group(group, err) < 0)
		return -1;
	if (json_get(group, "ca_file"))
		origins->ca_file = settings_path(json_get(group, "ca_file"));
	origins->repositories = xcalloc(2 + json_count(extras), sizeof(struct repository));
	add_debian(origins, image_mirror);
	json_each (extra, extras) {
		const char *name = json_str(extra, "name");

		if (check_group(extra, err) < 0)
			return -1;
		if (origins_repository(origins, name))
			return settings_error(extra, err, "there is a repository \"%s\" already",
					      name);
		json_to_strlist(
			json_get(extra, "suites"),
			&add_repository(origins, name, json_str(extra, "url"), extra)->suites);
	}

	cleanup_free char *parent = paths_cache("packages-1/work", err);
	if (!parent)
		return -1;
	remove_abandoned(parent);
	origins->work = new_folder(parent, err);
	return origins->work ? 0 : -1;
}

void
origins_close(struct origins *origins)
{
	struct error ignored;

	for (size_t i = 0; i < origins->count; i++) {
		struct repository *repository = &origins->repositories[i];

		free(repository->name);
		free(repository->url);
		free(repository->snapshot);
		free(repository->keyring);
		strlist_free(&repository->suites);
		strlist_free(&repository->components);
	}
	if (origins->work)
		fs_remove(origins->work, &ignored);
	free(origins->repositories);
	free(origins->ca_file);
	free(origins->work);
	*origins = (struct origins){ 0 };
}

const struct repository *
origins_repository(const struct origins *origins, const char *name)
{
	for (size_t i = 0; i < origins->count; i++)
		if (text_equal(origins->repositories[i].name, name))
			return &origins->repositories[i];
	return NULL;
}

char *
origins_scratch(const struct origins *origins, struct error *err)
{
	return new_folder(origins->work, err);
}
