/* Python wheels for the guest, which pip fetches. A wheel is {"file", "sha256", "size"}. */
#ifndef LABRUN_RUNNER_PACKAGES_WHEELS_H
#define LABRUN_RUNNER_PACKAGES_WHEELS_H

#include "runner/packages/origins.h"

bool wheel_is_well_formed(json_object *wheel);

/* Resolves request_read's requirements, brings their wheels into STORE_WHEELS and lists them. */
json_object *wheels_resolve(const struct origins *origins, json_object *requirements,
			    struct error *err);
/* Brings those of a lock's wheels that are not there into STORE_WHEELS. */
int wheels_download(const struct origins *origins, json_object *wheels, struct error *err);

#endif
