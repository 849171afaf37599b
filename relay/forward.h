/* A call in flight: from the provider, through the redactor and the meter, to the client. */
#ifndef LABRUN_RELAY_FORWARD_H
#define LABRUN_RELAY_FORWARD_H

#include "relay/call.h"

/* The call holds its reservation. It is settled and freed later, from the loop. */
void forward_start(struct call *call);
/* Breaks the call off, and settles and frees it now. */
void forward_cut(struct call *call, const char *why);

#endif
