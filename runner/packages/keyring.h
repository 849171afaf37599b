/* Debian's archive keys, for the repositories to which the config gives no keyring. */
#ifndef LABRUN_RUNNER_PACKAGES_KEYRING_H
#define LABRUN_RUNNER_PACKAGES_KEYRING_H

#include "runner/packages/origins.h"
#include "runner/packages/provision.h"

/*
 * Takes the controller's keyring. Where it has none, as on a Mac, copies the base VM's, once for
 * each base. With a NULL base it takes the last such copy, if there is one.
 */
int keyring_find(struct origins *origins, const struct provision_base *base, struct error *err);

#endif
