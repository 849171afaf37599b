/* Finds each of a list of packages in a signed index. Only what was found there is installed. */
#ifndef LABRUN_RUNNER_PACKAGES_PROOF_H
#define LABRUN_RUNNER_PACKAGES_PROOF_H

#include "runner/packages/source.h"

struct proof {
	json_object *pending;   /* by name: {"version", and "sha256" once it is locked} */
	json_object *sources;   /* those in which something was found */
	json_object *debs;      /* deb_describe's, each with its "source", a position in sources */
	json_object *relations; /* by name: deb_add_relations' text */
};

/* wanted is an array of {"name", "version", "sha256"?}, where no name is repeated. */
void proof_begin(struct proof *proof, json_object *wanted);
void proof_free(struct proof *proof);

#define cleanup_proof CLEANUP(proof_free)

/* Searches the index of a source that has been checked. evidence is as for source_path. */
int proof_search(struct proof *proof, json_object *source, const char *evidence, struct error *err);
/* The packages that are still not found, as text for the caller to free; NULL if there are none. */
char *proof_missing(const struct proof *proof);

/*
 * Proves a lock's packages: from the cache if it can, then from the mirrors as they are today, then
 * from the snapshot archive as they were when the lock's sources were checked.
 */
int proof_of_lock(const struct origins *origins, json_object *lock, struct proof *proof,
		  struct error *err);
/* Brings the proven packages into the cache. */
int proof_download(const struct origins *origins, const struct proof *proof, struct error *err);

#endif
