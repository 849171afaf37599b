/* The platform's store of secrets, for secret.c alone, which has checked each name. */
#ifndef LABRUN_KEYCHAIN_H
#define LABRUN_KEYCHAIN_H

#include "common/buf.h"
#include "common/strlist.h"

#define KEYCHAIN_SERVICE "labrun"
/* The store may ask its user for a password. */
#define KEYCHAIN_TIMEOUT_MS 120000

/* Returns 1, or 0 if there is no such entry. */
int keychain_lookup(const char *name, struct buf *secret, struct error *err);
int keychain_store(const char *name, const char *secret, struct error *err);
int keychain_remove(const char *name, struct error *err);
int keychain_list(struct strlist *names, struct error *err);

#endif
