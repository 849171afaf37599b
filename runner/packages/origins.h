/* Where packages come from: the config's "packages" group, with every default filled in. */
#ifndef LABRUN_RUNNER_PACKAGES_ORIGINS_H
#define LABRUN_RUNNER_PACKAGES_ORIGINS_H

#include "common/config.h"

#define GUEST_ARCHITECTURE "amd64"

struct repository {
	char *name;     /* what locks and evidence call it, as they hold no address */
	char *url;      /* with no final slash */
	char *snapshot; /* serves URL as it was at SNAPSHOT/TIME; NULL if nothing does */
	char *keyring;  /* NULL for Debian's, while it is still to be found */
	struct strlist suites;
	struct strlist components;
};

struct origins {
	struct repository *repositories;
	size_t count;
	json_object *settings; /* the group itself, borrowed; may be NULL */
	char *ca_file;
	char *work; /* a private folder that is origins_close removes */
};

/* image_mirror, which may be NULL, is the default for "mirror". */
int origins_open(json_object *config, const char *image_mirror, struct origins *origins,
		 struct error *err);
void origins_close(struct origins *origins);
/* NULL if the config has none of that name. */
const struct repository *origins_repository(const struct origins *origins, const char *name);
/* A new, empty folder inside the private one. */
char *origins_scratch(const struct origins *origins, struct error *err);

#define cleanup_origins CLEANUP(origins_close)

#endif
