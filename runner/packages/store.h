/*
 * The cache of fetched files, each named by its SHA-256. A file appears whole or not at all, so
 * any number of processes can share it.
 */
#ifndef LABRUN_RUNNER_PACKAGES_STORE_H
#define LABRUN_RUNNER_PACKAGES_STORE_H

#include <stdbool.h>

#include "common/sha256.h"

/* Apart, so that a lock cannot ask for a file of one kind as the other. */
#define STORE_DEBIAN "packages-1/debian"
#define STORE_WHEELS "packages-1/wheels"

/* Where a file is, or would be. The caller frees the result. */
char *store_path(const char *shelf, const char *sha256, struct error *err);
/* Hashes the file, and removes it if it is damaged. */
bool store_has(const char *shelf, const char *sha256);
/* Moves a file from elsewhere in the cache, whose hash the caller has checked. */
int store_adopt(const char *shelf, const char *path, const char *sha256, struct error *err);
/* Stores bytes that labrun made, and returns their path. */
char *store_text(const char *text, struct error *err);

#endif
