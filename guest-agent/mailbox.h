/* Messages from one thread to another. */
#ifndef LABRUN_GUEST_MAILBOX_H
#define LABRUN_GUEST_MAILBOX_H

#include <pthread.h>

#include "common/link.h"

struct mailbox {
	pthread_mutex_t lock;
	struct messages messages;
	int fd; /* readable while there is a message */
};

int mailbox_init(struct mailbox *mailbox, struct error *err);
/* Takes over the message. */
void mailbox_put(struct mailbox *mailbox, struct message *message);
/* NULL if there is none. */
struct message *mailbox_take(struct mailbox *mailbox);

#endif
