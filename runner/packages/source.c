#include "runner/packages/source.h"

#include <string.h>

#include "common/fs.h"
#include "common/text.h"
#include "runner/packages/release.h"
#include "runner/packages/stanza.h"
#include "runner/packages/store.h"

#define TIME_FORMAT "%Y-%m-%dT%H:%M:%SZ"
#define HOUR ((time_t)3600)

/* The snapshot archive copies Debian every six hours, so it can lag behind the mirror. */
static const time_t snapshot_delays[SNAPSHOT_MOMENTS] = { 0, 6 * HOUR, 24 * HOUR };

/* -1 if it cannot be read. */
static time_t
checked_time(json_object *source)
{
	struct tm parts = { 0 };
	const char *end = strptime(json_str_or(source, "checked", ""), TIME_FORMAT, &parts);

	return end && !*end ? timegm(&parts) : -1;
}

bool
source_is_well_formed(json_object *source)
{
	const char *index = json_str(source, "index");

	return json_str(source, "repository") && json_str(source, "suite") && index &&
	       path_is_inside(index) && text_starts(path_name(index), "Packages") &&
	       checked_time(source) >= 0 && sha256_is_hex(json_str(source, "release")) &&
	       sha256_is_hex(json_str(source, "sha256")) && json_int(source, "size", -1) >= 0;
}

bool
source_is_allowed(const struct origins *origins, json_object *source)
{
	const struct repository *repository =
		origins_repository(origins, json_str(source, "repository"));
	cleanup_free char *folder = path_parent(json_str(source, "index"));
	cleanup_free char *component = path_parent(folder);

	return repository && strlist_has(&repository->suites, json_str(source, "suite")) &&
	       strlist_has(&repository->components, component) &&
	       (text_ends(folder, "/binary-" GUEST_ARCHITECTURE) ||
		text_ends(folder, "/binary-all"));
}

char *
source_name(json_object *source)
{
	return xasprintf("%s %s %s", json_str(source, "repository"), json_str(source, "suite"),
			 json_str(source, "index"));
}

char *
source_path(json_object *source, enum source_part part, const char *evidence, struct error *err)
{
	const char *sha256 = json_str(source, part == SOURCE_RELEASE ? "release" : "sha256");

	if (!evidence)
		return store_path(STORE_DEBIAN, sha256, err);
	return xasprintf("%s/%s.%s", evidence, sha256,
			 part == SOURCE_RELEASE ? "InRelease"
						: path_name(json_str(source, "index")));
}

bool
source_is_cached(json_object *source)
{
	return store_has(STORE_DEBIAN, json_str(source, "release")) &&
	       store_has(STORE_DEBIAN, json_str(source, "sha256"));
}

static int
check_hash(const char *path, const char *expected, uint64_t *size, struct error *err)
{
	char actual[SHA256_HEX];

	if (!fs_is_file(path))
		return error_set(err, "%s is missing", path);
	if (sha256_file(path, actual, size, err) < 0)
		return -1;
	return text_equal(actual, expected) ? 0 : error_set(err, "%s was changed", path);
}

int
source_check(const struct origins *origins, json_object *source, const char *evidence,
	     struct error *err)
{
	const char *name = json_str(source, "repository");
	const char *suite = json_str(source, "suite");
	const struct repository *repository = origins_repository(origins, name);
	cleanup_free char *release_path = source_path(source, SOURCE_RELEASE, evidence, err);
	cleanup_free char *index_path = source_path(source, SOURCE_INDEX, evidence, err);
	char sha256[SHA256_HEX];
	uint64_t actual_size = 0;
	int64_t size;

	if (!repository)
		return error_set(err, "the config has no repository \"%s\", and so no key for it",
				 name);
	if (!release_path || !index_path ||
	    check_hash(release_path, json_str(source, "release"), NULL, err) < 0 ||
	    check_hash(index_path, json_str(source, "sha256"), &actual_size, err) < 0)
		return -1;

	cleanup_free char *release = release_read(origins, repository, release_path, err);
	if (!release || release_check(release, suite, checked_time(source), err) < 0)
		return error_wrap(err, "the InRelease of %s %s (%s)", name, suite, release_path);
	if (!release_find(release, json_str(source, "index"), sha256, &size) ||
	    !text_equal(sha256, json_str(source, "sha256")) || (uint64_t)size != actual_size)
		return error_set(err, "%s is not the %s that %s signs", index_path,
				 json_str(source, "index"), release_path);
	return 0;
}

int
source_keep(json_object *source, const char *evidence, struct error *err)
{
	if (fs_make_folder(evidence, 0755, err) < 0)
		return -1;
	for (enum source_part part = SOURCE_RELEASE; part <= SOURCE_INDEX; part++) {
		cleanup_free char *from = source_path(source, part, NULL, err);
		cleanup_free char *to = source_path(source, part, evidence, err);
		struct error ignored;

		if (!from || (check_hash(to, path_name(from), NULL, &ignored) < 0 &&
			      fs_copy(from, to, 0644, err) < 0))
			return -1;
	}
	return 0;
}

/* One suite, as one server has it. */
struct visit {
	const struct origins *origins;
	const struct repository *repository;
	const char *suite;
	const char *base; /* the URL above dists/ */
	time_t when;
	char *release;
	char release_sha256[SHA256_HEX];
};

static void
add_suite_url(const struct visit *visit, const char *path, struct strlist *urls)
{
	cleanup_free char *relative = xasprintf("dists/%s/%s", visit->suite, path);

	download_add_url(urls, visit->base, relative);
}

static int
fetch_release(struct visit *visit, struct error *err)
{
	cleanup_free char *draft = path_join(visit->origins->work, "InRelease");
	cleanup_strlist struct strlist urls = { 0 };

	add_suite_url(visit, "InRelease", &urls);
	int result = download_unchecked(visit->origins, urls.items[0], RELEASE_MAX, draft, err);
	if (result < 0)
		return result;

	cleanup_free char *shown = download_shown(urls.items[0]);
	visit->release = release_read(visit->origins, visit->repository, draft, err);
	if (!visit->release || release_check(visit->release, visit->suite, visit->when, err) < 0)
		return error_wrap(err, "%s", shown);
	if (sha256_file(draft, visit->release_sha256, NULL, err) < 0)
		return -1;
	return store_adopt(STORE_DEBIAN, draft, visit->release_sha256, err);
}

/* The source for the smallest form of a folder's index; NULL if the release lists none. */
static json_object *
listed_source(const struct visit *visit, const char *folder)
{
	static const char *const names[] = { "Packages.xz", "Packages.gz", "Packages" };
	char sha256[SHA256_HEX];
	char checked[32];
	struct tm parts;
	int64_t size;

	strftime(checked, sizeof(checked), TIME_FORMAT, gmtime_r(&visit->when, &parts));
	for (size_t i = 0; i < COUNT_OF(names); i++) {
		cleanup_free char *index = path_join(folder, names[i]);

		if (!release_find(visit->release, index, sha256, &size))
			continue;

		json_object *source = json_object_new_object();
		json_set_str(source, "repository", visit->repository->name);
		json_set_str(source, "suite", visit->suite);
		json_set_str(source, "checked", checked);
		json_set_str(source, "release", visit->release_sha256);
		json_set_str(source, "index", index);
		json_set_str(source, "sha256", sha256);
		json_set_int(source, "size", size);
		return source;
	}
	return NULL;
}

static int
fetch_index(const struct visit *visit, const char *component, const char *architecture,
	    json_object *sources, struct error *err)
{
	cleanup_free char *folder = xasprintf("%s/binary-%s", component, architecture);
	cleanup_json json_object *source = listed_source(visit, folder);

	if (!source)
		return 0;

	cleanup_free char *name = source_name(source);
	struct download index = { .name = name,
				  .sha256 = json_str(source, "sha256"),
				  .size = json_int(source, "size", 0) };
	/* A name made of the hash stays right while the mirror is being updated. */
	cleanup_free char *by_hash = xasprintf("%s/by-hash/SHA256/%s", folder, index.sha256);
	if (release_flag(visit->release, "Acquire-By-Hash"))
		add_suite_url(visit, by_hash, &index.urls);
	add_suite_url(visit, json_str(source, "index"), &index.urls);

	int result = download_all(visit->origins, &index, 1, err);
	strlist_free(&index.urls);
	if (result == 0)
		json_append(sources, steal(source));
	return result;
}

/* Whether packages of the architecture "all" are only in an index of their own. */
static bool
keeps_all_apart(const char *release)
{
	cleanup_free char *merged = stanza_field(release, "No-Support-for-Architecture-all");
	cleanup_free char *listed = stanza_field(release, "Architectures");
	cleanup_free char *words = xasprintf(" %s ", listed ? listed : "all");

	return !merged && strstr(words, " all ");
}

static int
fetch_component(const struct visit *visit, const char *component, json_object *sources,
		struct error *err)
{
	size_t before = json_count(sources);
	int result = fetch_index(visit, component, GUEST_ARCHITECTURE, sources, err);

	if (result == 0 && keeps_all_apart(visit->release))
		result = fetch_index(visit, component, "all", sources, err);
	if (result == 0 && json_count(sources) == before)
		return error_input(err, "the InRelease of %s %s signs no index of \"%s\" for %s",
				   visit->repository->name, visit->suite, component,
				   GUEST_ARCHITECTURE);
	return result;
}

static int
fetch_suite(struct visit visit, json_object *sources, struct error *err)
{
	const struct strlist *components = &visit.repository->components;
	int result = fetch_release(&visit, err);

	for (size_t i = 0; i < components->count && result == 0; i++)
		result = fetch_component(&visit, components->items[i], sources, err);
	free(visit.release);
	return result;
}

int
sources_fetch_current(const struct origins *origins, json_object *sources, struct error *err)
{
	int result = 0;

	for (size_t i = 0; i < origins->count; i++) {
		const struct repository *repository = &origins->repositories[i];

		for (size_t j = 0; j < repository->suites.count && result == 0; j++)
			result = fetch_suite((struct visit){ .origins = origins,
							     .repository = repository,
							     .suite = repository->suites.items[j],
							     .base = repository->url,
							     .when = time(NULL) },
					     sources, err);
	}
	return result;
}

static char *
snapshot_url(const struct repository *repository, time_t when)
{
	struct tm parts;
	char stamp[32];

	strftime(stamp, sizeof(stamp), "%Y%m%dT%H%M%SZ", gmtime_r(&when, &parts));
	return path_join(repository->snapshot, stamp);
}

int
sources_fetch_past(const struct origins *origins, json_object *source, size_t nth,
		   json_object *sources, struct error *err)
{
	const struct repository *repository =
		origins_repository(origins, json_str(source, "repository"));
	time_t when = checked_time(source) + snapshot_delays[nth];

	if (!repository->snapshot)
		return 0;

	cleanup_free char *base = snapshot_url(repository, when);
	return fetch_suite((struct visit){ .origins = origins,
					   .repository = repository,
					   .suite = json_str(source, "suite"),
					   .base = base,
					   .when = when < time(NULL) ? when : time(NULL) },
			   sources, err);
}

void
source_add_urls(const struct origins *origins, json_object *source, const char *path,
		struct strlist *urls)
{
	const struct repository *repository =
		origins_repository(origins, json_str(source, "repository"));

	download_add_url(urls, repository->url, path);
	for (size_t i = 0; repository->snapshot && i < SNAPSHOT_MOMENTS; i++) {
		cleanup_free char *base =
			snapshot_url(repository, checked_time(source) + snapshot_delays[i]);

		download_add_url(urls, base, path);
	}
}
