/* The body of POST /grants and of PATCH /grants/ID. */
#ifndef LABRUN_RELAY_TERMS_H
#define LABRUN_RELAY_TERMS_H

#include "common/json.h"

int terms_check(json_object *terms, struct error *err);
int terms_check_renewal(json_object *terms, struct error *err);

#endif
