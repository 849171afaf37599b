/* InRelease: the signed list of a suite's indexes. */
#ifndef LABRUN_RUNNER_PACKAGES_RELEASE_H
#define LABRUN_RUNNER_PACKAGES_RELEASE_H

#include <time.h>

#include "common/sha256.h"
#include "runner/packages/origins.h"

#define RELEASE_MAX (4 << 20)

/* Fails unless the text is one clearsigned message, with nothing before or after it. */
int release_check_frame(const char *text, size_t len, struct error *err);
/* Fails unless the signed text is that suite's, and was valid at that time. */
int release_check(const char *release, const char *suite, time_t when, struct error *err);
/* Looks a file up in the signed text's SHA256 list. */
bool release_find(const char *release, const char *path, char sha256[SHA256_HEX], int64_t *size);
bool release_flag(const char *release, const char *name);

/* Checks a file's frame and, with gpgv, its signature. Returns the signed text alone. */
char *release_read(const struct origins *origins, const struct repository *repository,
		   const char *path, struct error *err);

#endif
