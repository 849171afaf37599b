/* The controller's routes: /grants, /info, /providers and /spend. */
#ifndef LABRUN_RELAY_ADMIN_H
#define LABRUN_RELAY_ADMIN_H

#include <event2/http.h>

#include "relay/service.h"

bool admin_owns(const char *path);
void admin_handle(struct service *service, struct evhttp_request *request);

#endif
