/* The queue of calls that passed inspection. One transaction and one disk sync serve all that fit.
 */
#ifndef LABRUN_RELAY_ADMISSION_H
#define LABRUN_RELAY_ADMISSION_H

#include "relay/call.h"

void admission_join(struct call *call);
/* Does nothing for a call that is not in the queue. */
void admission_leave(struct call *call);
/* Has the queue looked at again, and the settlements written, once the loop has done its writes. */
void admission_wake(struct service *service);
/* The callback of service->admission. */
void admission_run(evutil_socket_t fd, short what, void *context);

#endif
