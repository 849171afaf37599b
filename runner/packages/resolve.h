/* Dependencies, as apt resolves them: on the controller if it can, else in a VM. */
#ifndef LABRUN_RUNNER_PACKAGES_RESOLVE_H
#define LABRUN_RUNNER_PACKAGES_RESOLVE_H

#include "runner/packages/proof.h"
#include "runner/packages/provision.h"

/* Whether the config asks for the base VM's apt and keyring, even if the controller has its own. */
bool resolve_prefers_vm(const struct origins *origins);

/* Finds what the base needs for a request's "packages" in today's indexes, and proves it. */
int resolve_packages(const struct origins *origins, const struct provision_base *base,
		     json_object *packages, struct proof *proof, struct error *err);
/*
 * Fails unless the wanted packages can be installed on the base from this index alone. Where that
 * would take a VM it passes, as the install itself then tells.
 */
int resolve_check(const struct origins *origins, const struct provision_base *base,
		  const char *index, const struct strlist *wanted, struct error *err);

#endif
