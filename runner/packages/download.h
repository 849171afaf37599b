/* Downloads, side by side, with retries. No error shows a URL's password. */
#ifndef LABRUN_RUNNER_PACKAGES_DOWNLOAD_H
#define LABRUN_RUNNER_PACKAGES_DOWNLOAD_H

#include "runner/packages/origins.h"

/* Returned, with the error set, when each server said that it has no such file. */
#define DOWNLOAD_ABSENT (-2)

/* A file whose hash is known. All that it points to but the URLs is borrowed. */
struct download {
	const char *name;    /* for messages */
	struct strlist urls; /* the next is tried when one is absent */
	const char *sha256;
	int64_t size;
};

/* Adds BASE/PATH to the list, with the path escaped. */
void download_add_url(struct strlist *urls, const char *base, const char *path);
/* A URL without its user and password, for the caller to free. */
char *download_shown(const char *url) NEVER_NULL;

/* Brings each file that is not there into STORE_DEBIAN. A file that fails its check never enters.
 */
int download_all(const struct origins *origins, const struct download *files, size_t count,
		 struct error *err);
/* Fetches a file of unknown content and at most limit bytes to a path. */
int download_unchecked(const struct origins *origins, const char *url, int64_t limit,
		       const char *path, struct error *err);

#endif
