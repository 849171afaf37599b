/* What goes into a base image: the files in recipe/, and the config's "image" group. */
#ifndef LABRUN_RUNNER_IMAGE_RECIPE_H
#define LABRUN_RUNNER_IMAGE_RECIPE_H

#include "common/config.h"

#define RECIPE_SUITE "trixie"
#define RECIPE_ARCHITECTURE "amd64"
#define RECIPE_ID_SIZE 13 /* with the NUL */

struct recipe {
	char id[RECIPE_ID_SIZE]; /* changes with anything below but the keyring */
	char *folder;
	char *mirror;  /* NULL leaves the choice to mmdebstrap */
	char *keyring; /* NULL for Debian's */
	struct strlist packages;
	struct strlist extra_packages;
	json_object *ready_made; /* the setting "path", borrowed; if set, the rest is empty */
};

int recipe_read(json_object *config, struct recipe *recipe, struct error *err);
void recipe_free(struct recipe *recipe);

#define cleanup_recipe CLEANUP(recipe_free)

#endif
