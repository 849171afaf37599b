/* Secrets, by the source that a config names: env:NAME, file:PATH, command:... or keychain:NAME. */
#ifndef LABRUN_SECRET_H
#define LABRUN_SECRET_H

#include "common/settings.h"

#define SECRET_MAX 8192

/* Checks a source's form without reading it. NULL passes. A pasted secret is never quoted. */
int secret_check_source(json_object *source, struct error *err);
/*
 * Reads the secret that a string setting names, into locked memory. No error quotes it. The caller
 * ends with secret_free.
 */
char *secret_read(json_object *source, struct error *err);
/* An empty secret in locked memory, with room for SECRET_MAX + 1 bytes and a NUL. */
char *secret_new(void) NEVER_NULL;
/* Strips a BOM and the space around len bytes from secret_new, and refuses what is no secret. */
int secret_trim(char *secret, size_t len, struct error *err);
/* Wipes and frees it. NULL is allowed. */
void secret_free(char *secret);
/* Removes a variable from the environment, and wipes the value that "ps e" would still show. */
void secret_unset_variable(const char *name);

static inline void
secret_release(char **secret)
{
	secret_free(*secret);
}

#define cleanup_secret CLEANUP(secret_release)

/* The entries behind keychain:NAME. A name holds letters, digits, ".", "_" and "-". */
int secret_store(const char *name, const char *secret, struct error *err);
int secret_remove(const char *name, struct error *err);
/* Adds the names, sorted. */
int secret_list(struct strlist *names, struct error *err);

#endif
