/*
 * A source is one index, and the InRelease that signs it:
 *
 *   {"repository", "suite", "checked": when the InRelease was valid, "release": its SHA-256,
 *    "index": "main/binary-amd64/Packages.xz", "sha256", "size"}
 *
 * One from a lock or from evidence is only a claim, until source_check has passed.
 */
#ifndef LABRUN_RUNNER_PACKAGES_SOURCE_H
#define LABRUN_RUNNER_PACKAGES_SOURCE_H

#include "runner/packages/download.h"

#define SOURCES_MAX 64

/* Whether each member has the right form. The other functions rely on it. */
bool source_is_well_formed(json_object *source);
/* Whether the config lists its repository, suite and component. */
bool source_is_allowed(const struct origins *origins, json_object *source);
/* "debian trixie main/binary-amd64/Packages.xz", for the caller to free. */
char *source_name(json_object *source) NEVER_NULL;

enum source_part {
	SOURCE_RELEASE,
	SOURCE_INDEX,
};

/* A part's path in a folder of evidence or, if that is NULL, in the cache. */
char *source_path(json_object *source, enum source_part part, const char *evidence,
		  struct error *err);
bool source_is_cached(json_object *source);
/* Follows the chain from the keyring to the index's bytes. evidence is as above. */
int source_check(const struct origins *origins, json_object *source, const char *evidence,
		 struct error *err);
/* Copies both parts from the cache to a folder of evidence. */
int source_keep(json_object *source, const char *evidence, struct error *err);

/*
 * Each fetches indexes into the cache, checks them and appends their sources: those of every suite
 * today, or of a source's suite in the snapshot archive, at the nth moment worth trying. Either
 * may return DOWNLOAD_ABSENT.
 */
int sources_fetch_current(const struct origins *origins, json_object *sources, struct error *err);
int sources_fetch_past(const struct origins *origins, json_object *source, size_t nth,
		       json_object *sources, struct error *err);

#define SNAPSHOT_MOMENTS 3

/* Adds the places where a file that the source lists may be: its mirror, then the snapshots. */
void source_add_urls(const struct origins *origins, json_object *source, const char *path,
		     struct strlist *urls);

#endif
