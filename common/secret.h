/* Secrets, by the source that a config names: env:NAME, file:PATH, command:... or keychain:NAME. */
#ifndef LABRUN_SECRET_H
#define LABRUN_SECRET_H

#include "common/settings.h"

/*
 * Reads the secret that a string setting names, into locked memory. No error quotes it. The caller
 * ends with secret_free.
 */
char *secret_read(json_object *source, struct error *err);
/* Wipes and frees it. NULL is allowed. */
void secret_free(char *secret);

#endif
