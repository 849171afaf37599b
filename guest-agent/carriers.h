/* The guest's end of the channel: pumps that the guest agent starts, and the second serial port. */
#ifndef LABRUN_GUEST_CARRIERS_H
#define LABRUN_GUEST_CARRIERS_H

#include <event2/event.h>

#include "common/link.h"

/* Takes over a message from the runner. */
typedef void deliver_fn(struct message *message);

int carriers_start(struct event_base *base, deliver_fn *deliver, struct error *err);
/* Sends a message by the carrier that the runner used last, and frees it. */
void carriers_send(struct message *message);

#endif
